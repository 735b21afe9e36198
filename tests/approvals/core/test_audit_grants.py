"""How the log reads when a grant lets an action through, or an approval goes back to review."""

from datetime import timedelta
from decimal import Decimal

import pytest
import time_machine
from django.utils import timezone

from approvals.accounts.users import change_user
from approvals.core import grants, kill_switch
from approvals.models import Action, Grant, User
from tests.approvals.admin.conftest import Visitor
from tests.support.audit_log import download, page, sentences
from tests.support.desk import user
from tests.support.work import TWO_FROM_FINANCE, label, refund

GRANTS = "tools: {label: {grants: {within: 8h, total: 50}}}"
HOUR = timedelta(hours=1)


@pytest.fixture
def boss(db):
    return user("boss", "admin")


@pytest.fixture
def grant(desk, waiting):
    desk.publish(GRANTS)
    request = grants.GrantRequest(HOUR, Decimal(20))
    desk.decide(waiting(label(price=4)), by=user("ann"), grant=request)
    return Grant.objects.get()


def test_an_action_under_a_grant_has_a_giver_and_no_approver(desk, grant, boss):
    action = desk.start("caller", label(price=3)).actions.get()

    under = f"under ann's grant {grant.pk}"
    assert sentences(q=action.pk) == [
        f"caller proposed Label for $3.00, which needed no review {under}",
        f"Label for $3.00 started alone {under}",
        f"Label for $3.00 ran alone {under}, and succeeded",
        "Label for $3.00 was picked for a spot check afterwards",
    ]
    record = page(q=action.pk).text_of(".record")
    assert "Approvers None: it ran alone" in record
    assert "which ann gave for an earlier call" in record
    names = ("approvers", "verdict", "ran_alone", "grant", "granted_by")
    assert {tuple(row[name] for name in names) for row in download(q=action.pk)} == {
        ("", "", "true", str(grant.pk), "ann")
    }
    assert {(r["approvers"], r["grant"]) for r in download(q=grant.review_id)} == {("ann", "")}
    for words in ("grant", "ann"):
        assert str(action.pk) in {row["action"] for row in download(q=words)}
    in_admin = Visitor(boss).open(f"approvals/action/{action.pk}/change/").text
    assert f"Let through by ann's grant {grant.pk}" in in_admin


@pytest.mark.parametrize(
    ("price", "within", "total", "reach"),
    [(4, HOUR, 20, ", up to $20.00 in all"), (0, None, 0, " in the same run or session")],
)
def test_a_grant_reads_with_its_reach(desk, waiting, price, within, total, reach):
    desk.publish(GRANTS)
    desk.decide(waiting(label(price=price)), grant=grants.GrantRequest(within, Decimal(total)))

    (said,) = sentences(q="grant.given")

    number = Grant.objects.get().pk
    assert said.startswith(f"reviewer gave grant {number}, so that calls like Label")
    assert said.endswith(f"run alone{reach}")


def test_what_a_revoked_grant_had_let_through_reads_as_sent_to_review(desk, grant, boss):
    switch = kill_switch.engage(boss)
    run = desk.start("caller", label(price=3))
    grants.revoke(grant.pk, boss)
    kill_switch.release(switch, boss)

    desk.decide(desk.review(desk.work(run)), by=user("bob"))

    revoked = f"boss revoked grant {grant.pk}, which let calls like Label for $4.00 run alone"
    assert sentences(q="grant.revoked") == [revoked]
    action = run.actions.get()
    said = sentences(q=action.pk)
    assert "Label for $3.00 was to run alone, and went to review before it started" in said
    assert said[-1] == "Label for $3.00 succeeded"
    rows = download(q=action.pk)
    assert {(r["approvers"], r["ran_alone"], r["granted_by"]) for r in rows} == {
        ("bob", "false", "")
    }


@pytest.mark.parametrize(
    ("loss", "regain"),
    [({"is_active": False}, {"is_active": True}), ({"role": "agent"}, {"role": "reviewer"})],
)
def test_a_grant_ends_for_good_with_the_right_to_review(desk, waiting, grant, boss, loss, regain):
    change_user(grant.given_by, boss, loss)
    (revoked,) = download("jsonl", q="grant.revoked")
    change_user(grant.given_by, boss, regain)

    assert (revoked["actor"], revoked["data"]["reason"]) == ("boss", "ann can no longer review")
    assert waiting(label(price=3)).is_open


def test_regaining_the_right_revives_no_grant_however_it_was_lost(waiting, grant, boss):
    User.objects.filter(username="ann").update(is_active=False)

    change_user(grant.given_by, boss, {"is_active": True})

    assert waiting(label(price=3)).is_open


def test_other_changes_to_its_giver_leave_a_grant_in_force(desk, grant, boss):
    change_user(grant.given_by, boss, {"role": "admin", "email": "ann@example.com"})

    assert desk.start("caller", label(price=3)).status == "completed"


def test_an_approval_that_went_stale_says_so_and_names_no_approver(desk, waiting, boss):
    desk.publish("review: {expire_after: 1h}")
    switch, review = kill_switch.engage(boss), waiting(refund())
    run = desk.decide(review)

    with time_machine.travel(timezone.now() + 2 * HOUR):
        kill_switch.release(switch, boss)
        desk.work(run)

        assert sentences(q=review.pk)[-1] == (
            "Refund for $240.00 went back to review. "
            "It was approved over 1 hour ago, and has not run."
        )
        assert {row["approvers"] for row in download()} == {""}


def test_a_stricter_policy_is_named_for_what_waits_and_what_was_approved(desk, waiting, boss):
    ann, _ = (user(name, groups=["finance"]) for name in ("ann", "bob"))
    kill_switch.engage(boss)
    undecided, approved = waiting(refund(1450)), waiting(refund(1500))
    desk.decide(approved, by=ann)

    version = desk.publish(TWO_FROM_FINANCE).number

    assert sentences(q=undecided.pk)[-2:] == [
        f"Policy version {version} asks more of the review of Refund for $1,450.00",
        "The review of Refund for $1,450.00 now needs other approvers",
    ]
    assert sentences(q=approved.pk)[-1] == (
        f"Refund for $1,500.00 went back to review. Policy version {version} asks more of it."
    )
    assert {row["approvers"] for row in download()} == {""}
    assert set(Action.objects.values_list("status", flat=True)) == {"pending"}
