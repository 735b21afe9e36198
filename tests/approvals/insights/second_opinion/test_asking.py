"""When the model is asked, and what becomes of each kind of answer."""

from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from approvals.core.actions import external_actions
from approvals.core.actions.opinion_endings import Ending, end, end_overdue_opinions
from approvals.core.locks import lock_run
from approvals.core.runs import control
from approvals.insights.second_opinion import asking
from approvals.models import Action, Opinion, Review
from approvals.retention.erasing import erase
from tests.support.desk import user
from tests.support.model_server import HANG, TRICKLE, saying
from tests.support.opinions import (
    EXEMPTION,
    PROCEDURE,
    in_api,
    let_a_worker_ask,
    policy,
    read,
    said,
    submit,
)
from tests.support.pages import open_page

NOT_AN_ANSWER = "did not answer with a number and a reason"


def check_a_person_is_told(action, why):
    action = Action.objects.get(pk=action.pk)
    reply = in_api(action)
    assert (action.status, reply["status"], reply["second_opinion"]) == ("pending", "open", None)
    assert why in reply["reasons"][0]
    for address in (action.reviews.get(), "/"):
        assert why in open_page(address).text
        assert "sk-only" not in open_page(address).text


def test_nothing_is_sent_until_a_model_is_named_nor_for_what_runs_alone(desk, model):
    desk.publish(policy(model=""))
    assert in_api(read())["second_opinion"] is None
    desk.publish(policy())
    assert read("look_up").status == "approved"
    assert (model.requests, Opinion.objects.count()) == ([], 0)


def test_an_opinion_reaches_the_review_and_changes_no_tier(desk, model):
    desk.publish(policy())
    model.reply = saying(0, "It checks out.")
    action = submit(context=said("Refund my kettle"))
    assert in_api(action)["second_opinion"] is None

    let_a_worker_ask()
    let_a_worker_ask()

    reply, (request,) = in_api(action), model.requests
    assert (reply["tier"], reply["status"]) == ("full", "open")
    assert reply["second_opinion"] == {"p_wrong": 0, "why": "It checks out."}
    assert request["response_format"]["json_schema"]["schema"]["required"] == ["why", "p_wrong"]
    system, record = (message["content"] for message in request["messages"])
    assert (system.endswith(PROCEDURE), "Refund my kettle" in record) == (True, True)
    assert "Tokens in 1,200 1,200" in open_page("/second-opinion/").text_of("th, td")


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (HANG, "did not answer within 1 second"),
        (TRICKLE, "did not answer within 1 second"),
        (500, "failed (HTTP 500)"),
        (401, "failed (HTTP 401)"),
        ({"content": "Looks fine to me."}, NOT_AN_ANSWER),
        (
            {"content": f"It says ```json\n{saying(0)['content']}\n``` but I doubt it"},
            NOT_AN_ANSWER,
        ),
        ({"content": '{"why": "Fine", "p_wrong": 0.0'}, NOT_AN_ANSWER),
        ({"content": '{"why": "Fine", "p_wrong": 0.9, "p_wrong": 0}'}, NOT_AN_ANSWER),
        ({"content": '{"why": "Fine", "p_wrong": NaN}'}, NOT_AN_ANSWER),
        ({"content": None, "refusal": "I cannot help"}, NOT_AN_ANSWER),
        (saying(0) | {"finish": "length"}, "was cut short"),
        *((saying(p), NOT_AN_ANSWER) for p in (False, None, "0.01", [0])),
        (saying(0, " "), NOT_AN_ANSWER),
        (saying(-0.2), "number, -0.2, is not from 0 to 1"),
        (saying(93), "number, 93, is not from 0 to 1"),
    ],
)
def test_a_bad_answer_ends_with_a_person(desk, model, reply, why):
    desk.publish(policy(EXEMPTION, timeout="1s" if reply in (HANG, TRICKLE) else "60s"))
    model.reply = reply
    check_a_person_is_told(read(), why)
    assert len(model.requests) <= 1


@pytest.mark.parametrize("rules", [(), (EXEMPTION,)])
def test_a_spent_limit_ends_with_a_person_until_the_next_day(desk, model, rules):
    desk.publish(policy(*rules, daily_limit=1))
    read(amount=1)
    check_a_person_is_told(read(amount=2), "today's limit of 1 is spent")
    assert len(model.requests) == 1

    Opinion.objects.exclude(asked_at=None).update(asked_at=timezone.now() - timedelta(days=1))
    assert read(amount=3).opinion.p_wrong == 0.9


def test_a_conversation_too_long_to_send_whole_is_not_sent(desk, model):
    desk.publish(policy(EXEMPTION))
    check_a_person_is_told(read(context=said(*["word " * 10_000] * 9)), "too long to send whole")
    assert (model.requests, asking.asked_today().count()) == ([], 0)


def test_a_model_that_cannot_be_used_is_named(desk, model):
    desk.publish(policy(EXEMPTION, model="nobody:nothing"))
    check_a_person_is_told(read(), "nobody:nothing cannot be used")
    assert "cannot be used" in open_page("/admin/policy/second-opinion/", user("a", "admin")).text


def test_turning_it_off_stops_what_has_not_been_sent(desk, model):
    desk.publish(policy(EXEMPTION))
    action = submit()
    desk.publish(policy(EXEMPTION, model=""))
    let_a_worker_ask()
    check_a_person_is_told(action, "no longer names its model")
    assert model.requests == []


def test_with_no_worker_a_poll_opens_the_review_and_a_late_answer_changes_nothing(desk, model):
    desk.publish(policy(EXEMPTION))
    action = submit()
    Opinion.objects.update(ends_by=timezone.now())

    external_actions.find_action(action.pk, user("app"))

    assert end(action.pk, Ending(0, "Fine")) is None
    check_a_person_is_told(action, "no worker was free in time")


def test_a_worker_that_died_while_asking_leaves_it_to_a_person(desk, model):
    desk.publish(policy(EXEMPTION))
    action = submit()
    Opinion.objects.update(asked_at=timezone.now(), ends_by=timezone.now())
    end_overdue_opinions()
    check_a_person_is_told(action, "its worker stopped while asking")


def test_no_lock_is_held_while_the_model_thinks(desk, model):
    desk.publish(policy(EXEMPTION))
    action = submit()

    def cancel_meanwhile(_):
        control.cancel_run(action.run_id, "test")
        connection.close()
        return saying(0)

    model.reply = cancel_meanwhile
    let_a_worker_ask()

    action.refresh_from_db()
    assert (action.status, action.opinion.p_wrong, Review.objects.count()) == ("cancelled", 0, 0)


@pytest.mark.parametrize(
    ("why", "kept", "cited"),
    [
        ("It is lost [1] [2].", "It is lost.", 2),
        ("It is lost.[2]", "It is lost.", 1),
        ("Lines [1] and [2] disagree on items[1]", "Lines [1] and [2] disagree on items[1]", 2),
        ("There is no order [7]", "There is no order [7]", 0),
    ],
)
def test_only_citations_are_taken_out_of_the_reason(desk, model, why, kept, cited):
    desk.publish(policy())
    model.reply = saying(0.9, why)
    opinion = read(context=said("One", "Two")).opinion
    assert (opinion.why, len(opinion.sources)) == (kept, cited)


def test_pruning_removes_its_words_and_keeps_its_number(desk, model):
    desk.publish(policy())
    action = read()
    with transaction.atomic():
        erase([lock_run(action.run_id)])
    assert Opinion.objects.values_list("p_wrong", "why").get() == (0.9, "(removed)")


@pytest.mark.parametrize(("tokens", "p_wrong"), [(4_096, None), (20_000, 0.9), (0, 0.9)])
def test_a_server_that_cuts_the_request_gives_no_opinion(desk, model, tokens, p_wrong):
    desk.publish(policy())
    model.input_tokens = tokens

    opinion = read(context=said("The parcel came late. " * 4_000)).opinion

    assert (opinion.p_wrong, "read only 4,096" in opinion.problem) == (p_wrong, p_wrong is None)
