import re

import pytest
from django.db import transaction

from approvals.core.reviews import teamwork
from approvals.core.reviews.lifecycle import ReviewRequest, open_review
from approvals.core.runs import control
from approvals.integrations import destinations
from approvals.models import Delivery, OutboxEntry, ReviewKind, User
from tests.approvals.integrations.conftest import SITE, deliver, person
from tests.support.desk import user
from tests.support.work import TWO_FROM_FINANCE, call, label, refund


def test_a_mail_says_what_will_happen_and_why_it_was_held(smtp, waiting):
    person("reviewer")
    review = waiting(refund(240), on_behalf_of="Customer 1042")

    deliver()

    mail = smtp.take()["reviewer"]
    text = mail.get_content()
    assert mail["Subject"] == "Review needed: Refund · $240.00"
    assert (mail["From"], mail.get_content_type()) == ("reviews@example.com", "text/plain")
    assert "The agent caller, working for Customer 1042, will do this if it is approved" in text
    assert "- Order id: O-1\n- Amount: 240" in text
    assert f"Why it was held:\n- {review.reasons[0]}" in text
    assert f"{review.expires_at:%H:%M} UTC, it is refused." in text
    assert f"{SITE}/reviews/{review.pk}/" in text


def test_opening_the_links_decides_nothing(smtp, waiting, client):
    client.force_login(person("reviewer"))
    review = waiting(label())
    deliver()

    paths = re.findall(rf"{SITE}(\S+)", smtp.take()["reviewer"].get_content())

    assert [client.get(path).status_code for path in paths] == [200, 200]
    review.refresh_from_db()
    assert (review.status, review.decisions.count()) == ("open", 0)


def test_only_those_who_may_decide_are_mailed(smtp, desk, waiting):
    desk.publish("rules: [{name: a, when: 'true', then: full, group: finance, independent: true}]")
    for name in ("member", "requester", "left"):
        person(name, groups=["finance"])
    person("outsider"), person("admin", "admin"), person("bot", "agent", ["finance"])
    User.objects.filter(username="left").update(is_active=False)
    waiting(refund(5_000), on_behalf_of="requester@example.com")

    deliver()

    assert set(smtp.take()) == {"member"}


def test_a_group_is_told_of_a_review_that_an_edit_sends_to_it(smtp, desk, waiting, later):
    desk.publish(TWO_FROM_FINANCE)
    editor, _ = person("editor"), person("member", groups=["finance"])
    review = waiting(refund(240))
    deliver()
    smtp.take()
    later(minutes=2)

    desk.decide(review, by=editor, args=refund(2_000)["args"])
    deliver()

    assert {name: mail["Subject"] for name, mail in smtp.take().items()} == {
        "member": "Review needed: Refund · $2,000.00"
    }


def test_someone_who_lost_the_right_while_the_mail_waited_does_not_get_it(
    smtp, desk, waiting, later
):
    desk.publish(TWO_FROM_FINANCE)
    person("stays", groups=["finance"])
    moves = person("moves", groups=["finance"])
    waiting(refund(5_000))
    smtp.reply = "451 Try later"
    deliver()
    assert {d.problem for d in Delivery.objects.all()} == {
        "The mail server answered with code 451."
    }

    moves.groups.clear()
    smtp.reply = "250 OK"
    later(seconds=5)
    deliver()

    assert set(smtp.take()) == {"stays"}


def test_a_review_is_followed_from_reminder_to_escalation_to_expiry(smtp, desk, waiting, later):
    desk.publish("review: {escalate_to: leads}")
    person("reviewer"), person("lead", groups=["leads"])
    waiting(refund())
    headings = []

    for hours in (0, 4, 8, 12):
        later(hours=hours)
        deliver()
        mails = smtp.take()
        headings.append({name: mail["Subject"].split(":")[0] for name, mail in mails.items()})

    assert headings == [
        {"reviewer": "Review needed", "lead": "Review needed"},
        {"reviewer": "Still waiting", "lead": "Still waiting"},
        {"lead": "Escalated"},
        {"reviewer": "Expired", "lead": "Expired"},
    ]
    assert "Nobody decided in time, so it was refused." in mails["lead"].get_content()


def test_a_reminder_spares_whoever_has_approved_or_left_it_to_a_colleague(
    smtp, desk, waiting, later
):
    desk.publish(TWO_FROM_FINANCE + "review: {claim_for: 5h}")
    voted, claimed, _ = (person(name, groups=["finance"]) for name in ("voted", "claimed", "other"))
    review = waiting(refund(5_000))
    desk.decide(review, by=voted)
    deliver()
    assert set(smtp.take()) == {"claimed", "other"}

    teamwork.claim(review.pk, claimed)
    later(hours=4)
    deliver()

    assert set(smtp.take()) == {"claimed"}


def test_a_failed_run_is_mailed_to_admins_and_to_whoever_chose_it(smtp, desk, waiting):
    person("admin", "admin"), person("reviewer")
    destinations.choose_mail(person("keen"), ["failed_run"])
    destinations.choose_mail(person("quiet", "admin"), [])
    run = desk.start("caller", {})

    deliver()

    mails = smtp.take()
    assert set(mails) == {"admin", "keen"}
    assert "A run of caller failed: KeyError" in mails["keen"].get_content()
    assert f"{SITE}/runs/{run.pk}/" in mails["keen"].get_content()


def open_reviews(count, kind=ReviewKind.QUESTION):
    run = control.start_run("caller", {}, user("app", "agent"))
    with transaction.atomic():
        return [
            open_review(run, ReviewRequest(kind, str(n), prompt=f"Case {n}")) for n in range(count)
        ]


def test_an_unknown_outcome_is_a_topic_of_its_own(smtp):
    destinations.choose_mail(person("doubts"), ["unknown_outcome"])
    destinations.choose_mail(person("reviews"), ["new_review"])
    open_reviews(1, ReviewKind.UNKNOWN_OUTCOME)

    deliver()

    mails = smtp.take()
    assert {name: mail["Subject"] for name, mail in mails.items()} == {
        "doubts": "Outcome unknown: Case 0"
    }
    assert "It stays open until someone answers." in mails["doubts"].get_content()


def test_a_burst_of_200_reviews_becomes_one_digest(smtp, later, django_assert_max_num_queries):
    person("reviewer")
    open_reviews(1)
    deliver()
    assert smtp.take()["reviewer"]["Subject"] == "Review needed: Case 0"

    for _ in range(4):
        open_reviews(50)
        with django_assert_max_num_queries(25):
            deliver()
    assert smtp.take() == {}
    later(minutes=1)
    deliver()

    digest = smtp.take()["reviewer"]
    assert digest["Subject"] == "200 new reviews"
    assert digest.get_content().count(f"{SITE}/reviews/") == 20
    assert f"And 180 more. The queue: {SITE}/" in digest.get_content()
    assert Delivery.objects.filter(status="sent").count() == 201


def test_nobody_is_called_to_a_review_that_was_decided_meanwhile(smtp, desk, waiting, later):
    person("reviewer")
    waiting(refund())
    deliver()
    smtp.take()
    second = waiting(label())
    deliver()

    desk.decide(second)
    later(minutes=1)
    deliver()

    assert smtp.take() == {}
    assert Delivery.objects.get(event__review=second).status == "skipped"


def test_a_question_for_the_requester_reaches_reviewers_only_if_it_lingers(
    smtp, desk, waiting, later
):
    desk.publish("agents: {asker: {requester_answers: true}}")
    person("reviewer")
    waiting({"args": {}}, "asker")
    deliver()
    assert smtp.take() == {}

    later(hours=4)
    deliver()

    assert smtp.take()["reviewer"]["Subject"] == "Still waiting: Which warehouse?"


def test_secret_arguments_are_masked(smtp, waiting):
    person("reviewer")
    waiting(call("log_in", account="uses hunter2-hunter2", password="hunter2-hunter2"))

    deliver()

    text = smtp.take()["reviewer"].get_content()
    assert "- Account: uses ••••••••\n- Password: ••••••••" in text
    assert "hunter2" not in text


@pytest.mark.parametrize(
    ("prompt", "subject"),
    [
        ("Hi\r\nBcc: other", "Hi Bcc: other"),
        ("=?utf-8?q?Approved?=", "= ?utf-8?q?Approved?="),
        ("pay \u202e001$ \x00 \ud800", "pay ⟨U+202E⟩001$ \\u0000 \\ud800"),
        ("See https://pay.example.com/now", "See https[:]//pay[.]example[.]com/now"),
        ("<b>1.50</b> & more. Then", "<b>1.50</b> & more. Then"),
    ],
)
def test_an_agents_words_stay_text(smtp, prompt, subject):
    person("reviewer")
    run = control.start_run("caller", {}, user("app", "agent"))
    with transaction.atomic():
        open_review(run, ReviewRequest(ReviewKind.QUESTION, prompt=prompt))

    deliver()

    mail = smtp.take()["reviewer"]
    assert (mail["Subject"].strip(), mail["Bcc"]) == (f"Review needed: {subject}", None)
    assert mail.recipients == ["reviewer@example.com"]
    assert f"asks: {subject}\n" in mail.get_content()


def test_mail_is_not_sent_in_the_clear_when_encryption_was_asked_for(smtp, settings, waiting):
    settings.EMAIL_USE_TLS = True
    person("reviewer")
    waiting(refund())

    deliver()

    assert smtp.messages == []
    assert "does not offer the encryption" in Delivery.objects.get().problem


def test_with_mail_off_nothing_piles_up(waiting):
    person("reviewer")
    waiting(refund())

    deliver()

    assert (OutboxEntry.objects.count(), Delivery.objects.count()) == (0, 0)
