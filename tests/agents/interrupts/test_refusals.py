"""A no reaches a graph only in a form that it reads as one. Otherwise it stops the run."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone
from langgraph.types import interrupt

from approvals.core import policies
from approvals.core.errors import Conflict
from approvals.core.reviews.deadlines import pass_deadlines
from approvals.models import Tool
from approvals.values.secrets import MASK
from hitl_site.sdk import ask, guarded
from tests.agents.kit import answer, drifting, final_state, in_a_row, open_reviews, returning
from tests.support.api import Api
from tests.support.desk import user
from tests.support.pages import open_page


def by_truth():
    return "deleted" if interrupt("Delete?") else "kept"


def by_word():
    return "deleted" if interrupt("Delete?") == "approve" else "kept"


def by_key():
    return "deleted" if interrupt("Delete?")["approved"] else "kept"


def unclear():
    return interrupt("Delete?")


def answer_buttons(page):
    return [button.contents[0].strip() for button in page.html.select("button.answer")]


@pytest.mark.parametrize("asks", [by_truth, by_word, by_key])
@pytest.mark.parametrize(("which", "result"), [(0, "deleted"), (1, "kept")])
def test_the_common_shapes_get_two_buttons_that_do_what_they_say(desk, asks, which, result):
    run = desk.start(returning(asks))
    page = open_page(desk.review(run))
    assert (len(answer_buttons(page)), "Send the answer" in page.text) == (2, False)

    page.press(answer_buttons(page)[which])

    assert final_state(desk, desk.work(run))["result"] == result


@pytest.mark.parametrize(
    ("asks", "wrong"),
    [(by_truth, "reject"), (by_truth, {"approved": False}), (by_word, True), (by_key, "no")],
)
def test_an_answer_of_another_shape_is_a_422(desk, asks, wrong):
    api, run = Api(user("reviewer")), desk.start(returning(asks))
    review = desk.review(run)

    assert api.decide(review, "answer", answer=wrong).status_code == 422

    _, no = api.get(f"/reviews/{review.pk}").json()["choices"]
    assert final_state(desk, answer(desk, run, no))["result"] == "kept"


def test_other_code_gets_a_free_answer_and_a_way_to_stop(desk):
    run = desk.start(returning(unclear))
    page = open_page(desk.review(run))
    assert (answer_buttons(page), "Set the buttons" in page.text) == ([], False)

    page.press("Stop the run", {"reason": "No"})

    assert desk.work(run).status == "cancelled"


def set_buttons(review, **buttons):
    page = open_page(review, user("boss", "admin"))
    assert 'return interrupt("Delete?")' in page.text or "deleted" in page.text
    return page.press(
        "Save to the policy", {"buttons-name": [*buttons], "buttons-value": [*buttons.values()]}
    )


def test_an_admins_buttons_are_kept_for_the_node_and_reach_those_that_wait(desk):
    name = desk.add_agent(in_a_row(*((n, lambda state: {"log": [unclear()]}) for n in "ab")))
    first, second = desk.start(name), desk.start(name)
    seen_before = desk.review(second)

    page = set_buttons(desk.review(first), Delete="go", Keep='{"wait": true}')

    assert answer_buttons(page) == ["Delete", "Keep"]
    with pytest.raises(Conflict, match="This has changed"):
        desk.decide(seen_before, "answer", answer="go")
    open_page(desk.review(second)).press("Keep")
    assert desk.review(desk.work(second)).buttons == {}
    assert desk.state(second)["log"] == [{"wait": True}]
    assert list(desk.review(desk.start(name)).buttons) == ["Delete", "Keep"]


def test_a_button_that_the_code_would_misread_is_refused_and_what_was_typed_is_kept(desk):
    review = desk.review(desk.start(returning(by_truth)))

    page = set_buttons(review, Delete="true", Keep="reject")

    assert (page.status, policies.active_policy().agents) == (422, {})
    assert page.html.select("input[value=reject]")


def test_so_is_one_that_the_policy_gives_the_whole_agent(desk):
    desk.publish(
        "agents: {agent: {answers: {Approve: {approved: true}, No way: {approved: false}}}}"
    )

    assert desk.review(desk.start(returning(by_truth))).buttons == {"Yes": True, "No": False}


def test_a_reviewer_cannot_set_them(desk):
    review = desk.review(desk.start(returning(unclear)))
    page = open_page(review)

    form = {"do": "settings", "version": 1, "buttons-name": "Go", "buttons-value": "go"}

    assert page.client.post(page.url, form).status_code == 403


def test_an_answer_that_a_deploy_would_misread_is_asked_for_again(desk):
    review = desk.review(desk.start(returning(unclear)))
    desk.add_agent(returning(by_truth))

    run = desk.decide(review, "answer", answer="reject")

    assert list(desk.review(run).buttons) == ["Yes", "No"]


@pytest.mark.parametrize(
    "payload",
    [
        {"request": {"question": "Ship it?", "order": {"id": "A1"}}},
        {"hitl": [{"ask_user": "Ship it?", "order": "A1"}]},
        {"data": {"prompt": "Ship it?"}, "order": "A1"},
    ],
    ids=str,
)
def test_a_question_under_an_unfamiliar_key_is_found(desk, payload):
    review = desk.review(desk.start(returning(lambda: interrupt(payload))))

    shown = open_page(review).text_of(".request .prompt, .request .arguments")

    assert (review.title, shown.count("Ship it?"), "A1" in shown, "{" in shown) == (
        "Ship it?",
        1,
        True,
        False,
    )


def inbox(description="", **allowed):
    config = {f"allow_{name}": True for name in allowed}
    request = {"action_request": {"action": "wire", "args": {"amount": 9000}}, "config": config}
    return returning(lambda: interrupt([request | {"description": description}])[0])


@pytest.mark.parametrize("by", ["rule", "later rule", "expiry", "person"])
def test_an_inbox_request_that_cannot_be_ignored_is_not_sent_ignore(desk, by):
    deny = "rules: [{name: no-wires, when: 'true', then: deny}]"
    desk.publish(deny if by == "rule" else "{}")
    run = desk.start(inbox(accept=True, respond=True))

    if by == "later rule":
        desk.publish(deny)
        desk.decide(desk.review(run))
    elif by == "expiry":
        with time_machine.travel(timezone.now() + timedelta(days=2)):
            pass_deadlines()
    elif by == "person":
        desk.decide(desk.review(run), "reject", reason="Too much")

    run = desk.work(run)
    assert (run.status, "result" in desk.state(run), open_reviews(run)) == ("cancelled", False, [])
    assert {"expiry": "expired", "person": "Too much"}.get(by, "no-wires") in run.error


def test_the_page_says_that_ignore_carries_no_reason_and_offers_a_response(desk):
    run = desk.start(inbox(accept=True, respond=True, ignore=True))
    page = open_page(desk.review(run))
    assert "The agent is not given it" in page.text_of("#reject")

    page.press("Send it to the agent as a response", {"reason": "Use the other account"})

    reply = final_state(desk, desk.work(run))["result"]
    assert reply == {"type": "response", "args": "Use the other account"}


def test_a_request_that_takes_only_a_response_promises_no_run_and_reads_as_markdown(desk):
    page = open_page(desk.review(desk.start(inbox("Is it **really** due?", respond=True))))

    assert "this runs" not in page.text
    assert page.text_of(".markdown strong") == "really"


def test_a_short_secret_stays_masked_in_a_nested_payload(desk):
    desk.publish("tools: {pay: {secret: [pin]}}")
    Tool.objects.create(agent="agent", name="pay")

    run = desk.start(returning(lambda: interrupt({"question": "Pay?", "card": {"pin": "917"}})))

    assert open_page(desk.review(run)).text_of(".request dd") == MASK


def options_by_truth(options):
    return "deleted" if interrupt({"question": "Delete?", "options": options}) else "kept"


def options_by_word(options):
    answer = interrupt({"question": "Delete?", "options": options})
    return "deleted" if answer == "approve" else "kept"


def options_by_no(options):
    answer = interrupt({"question": "Delete?", "options": options})
    return "kept" if answer == "reject" else "deleted"


@pytest.mark.parametrize("asks", [options_by_truth, options_by_word, options_by_no])
@pytest.mark.parametrize("options", [["Yes", "No"], ["Approve", "Reject"], ["approve", "reject"]])
@pytest.mark.parametrize(("which", "result"), [(0, "deleted"), (1, "kept")])
def test_a_graphs_own_options_do_what_they_say(desk, asks, options, which, result):
    run = desk.start(returning(lambda: asks(options)))
    page = open_page(desk.review(run))
    assert f'"{options[1]}"' not in page.text  # they are buttons, and not also JSON

    page.press(answer_buttons(page)[which])

    assert final_state(desk, desk.work(run))["result"] == result


@pytest.mark.parametrize(
    "options", [["Delete", "Keep"], ["Yes, cancel it", "No, keep it"], ["Yes", "No", "Later"]]
)
@pytest.mark.parametrize(("which", "result"), [(0, "deleted"), (1, "kept")])
def test_none_is_offered_that_a_test_of_truth_would_misread(desk, options, which, result):
    run = desk.start(returning(lambda: options_by_truth(options)))
    page = open_page(desk.review(run))
    assert len(answer_buttons(page)) == 2

    page.press(answer_buttons(page)[which])

    assert final_state(desk, desk.work(run))["result"] == result


@pytest.mark.parametrize("asks", [by_truth, lambda: ask("Delete?", choices=[True, False])])
@pytest.mark.parametrize("is_guarded", [False, True])
def test_a_no_is_not_passed_by_a_node_that_has_stopped_asking(desk, bank, asks, is_guarded):
    desk.publish("rules: [{name: all, when: 'true', then: auto, exempt: true}]")
    must_ask = drifting(True, False)

    def check(state):
        if must_ask() and asks() in ("kept", False):
            raise AssertionError("It was not to ask again.")
        if is_guarded:
            guarded(lambda: bank.record(500))()

    run = answer(desk, desk.start(in_a_row(check, ("next", lambda _: bank.record(1)))), False)

    assert (run.status, bank.paid) == ("waiting" if is_guarded else "cancelled", [])
    if is_guarded:
        assert "without asking “Delete?”" in desk.review(run).reasons[0]
