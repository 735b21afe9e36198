"""A guarded tool that pauses part-way can go on only by starting again from its top."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone
from langgraph.types import interrupt

from approvals.core import policies
from approvals.core.errors import Forbidden
from approvals.core.reviews.deadlines import pass_deadlines
from hitl_site.sdk import ReviewMiddleware, ask, guarded
from tests.agents.kit import (
    HELLO,
    SAFE,
    agent_calling,
    answer,
    approve,
    final_state,
    in_a_row,
    open_reviews,
    returning,
    side_by_side,
)
from tests.support.desk import user
from tests.support.pages import open_page


def charging(bank, wait=lambda: ask("Send a receipt?"), **declared):
    @guarded(**declared)
    def charge(amount: int):
        bank.record(amount)  # before the pause
        return wait()

    return lambda: charge(40)


def up_to_the_rerun(desk, graph, **more):
    return answer(desk, approve(desk, desk.start(graph, **more)), "yes")


@pytest.mark.parametrize("pause", ["ask", "interrupt", "guarded call", "breakpoint"])
def test_one_approval_charges_once_until_a_person_lets_it_start_again(desk, bank, pause):
    waits = {
        "ask": lambda: ask("Receipt?"),
        "interrupt": lambda: interrupt("Receipt?"),
        "guarded call": guarded(lambda: "mailed"),
        "breakpoint": lambda: returning(list, interrupt_before=["only"]).invoke({}),
    }
    run = approve(desk, desk.start(returning(charging(bank, waits[pause]))))
    run = answer(desk, run, "yes") if pause in ("ask", "interrupt") else approve(desk, run)

    review = desk.review(run)
    assert (review.kind, review.args, bank.paid) == ("rerun", {"amount": 40}, [40])
    assert "bank.record(amount) # before the pause" in open_page(review).text_of(".source")

    assert (desk.decide(review).status, bank.paid) == ("completed", [40, 40])


def test_stopping_there_cancels_the_run_and_says_how_far_the_tool_got(desk, bank):
    run = up_to_the_rerun(desk, returning(charging(bank)))

    open_page(desk.review(run)).press("Stop the run", {"reason": "Once is enough"})

    assert (desk.work(run).status, bank.paid) == ("cancelled", [40])
    assert "had run as far as its pause" in run.actions.get().reason


def test_so_does_nobody_deciding(desk, bank):
    run = up_to_the_rerun(desk, returning(charging(bank)))

    with time_machine.travel(timezone.now() + timedelta(days=2)):
        pass_deadlines()

    assert (desk.work(run).status, bank.paid) == ("cancelled", [40])


@pytest.mark.parametrize("leave", ["resumable", "policy", "idempotency key"])
def test_a_tool_that_may_start_again_does_so_by_itself(desk, bank, leave):
    @guarded
    def with_key(idempotency_key: str):
        bank.keys.append(idempotency_key)
        return ask("Receipt?")

    desk.publish("tools: {charge: {resumable: true}}" if leave == "policy" else "{}")
    declared = {"resumable": True} if leave == "resumable" else {}
    call = with_key if leave == "idempotency key" else charging(bank, **declared)

    assert final_state(desk, up_to_the_rerun(desk, returning(call)))["result"] == "yes"
    assert len(set(bank.keys)) <= 1


def test_the_policy_can_take_that_back(desk, bank):
    desk.publish("tools: {charge: {resumable: false}}")

    run = up_to_the_rerun(desk, returning(charging(bank, resumable=True)))

    assert (desk.review(run).kind, bank.paid) == ("rerun", [40])


def test_another_branchs_decision_does_not_start_it_again(desk, bank):
    charge = charging(bank, **SAFE)
    graph = side_by_side(("a", lambda _: {"result": charge()}), ("b", lambda _: {"note": ask("B")}))
    other = next(review for review in open_reviews(desk.start(graph)) if review.prompt == "B")

    run = desk.decide(other, "answer", answer="b")

    assert (desk.review(run).prompt, bank.paid) == ("Send a receipt?", [40])


def test_nested_tools_each_start_again_once(desk, bank):
    inner = charging(bank, **SAFE)

    @guarded(**SAFE)
    def settle():
        bank.record(1)
        return inner()

    run = answer(desk, desk.start(returning(settle)), "yes")
    assert desk.review(run).tool == "charge"
    run = approve(desk, run)
    assert (desk.review(run).tool, bank.paid) == ("settle", [1, 40])

    assert (approve(desk, run).status, bank.paid) == ("completed", [1, 40, 1, 40])


def test_a_tool_that_swallows_its_pause_still_waits(desk, bank):
    def careless():
        try:
            return ask("Receipt?")
        except BaseException:
            return "nobody answered"

    run = up_to_the_rerun(desk, returning(charging(bank, careless, resumable=True)))

    assert final_state(desk, run)["result"] == "yes"


def test_it_needs_the_approvers_that_the_call_needed_and_adds_no_trust(desk, bank):
    desk.publish("rules: [{name: big, when: 'true', then: full, group: finance}]")
    finance = user("cfo", groups=["finance"])
    run = desk.start(returning(charging(bank)), on_behalf_of="ann")
    run = answer(desk, approve(desk, run, by=finance), "yes")

    with pytest.raises(Forbidden, match="finance"):
        approve(desk, run)

    run = approve(desk, run, by=finance)
    run.trust.refresh_from_db()
    assert (run.status, run.trust.approved) == ("completed", 1)


def test_an_admin_declares_it_resumable_from_the_page_and_it_stays_unknown(desk, bank):
    def survey():
        """Ask the customer."""
        return ask("Happy?")

    name = desk.add_agent(
        agent_calling([survey], [("survey", {})], middleware=[ReviewMiddleware()])
    )
    review = desk.review(up_to_the_rerun(desk, name, input=HELLO))
    assert "Always let" not in open_page(review).text

    open_page(review, user("boss", "admin")).press("Always let this tool start again")

    assert desk.work(review.run).status == "completed"
    assert policies.active_policy().tools["agent.survey"].resumable
    later = desk.start(name, HELLO)
    assert "Unknown tool" in desk.review(later).reasons[0]
    assert answer(desk, approve(desk, later), "yes").status == "completed"


def test_a_deny_rule_ends_a_rerun_that_waits(desk, bank):
    run = up_to_the_rerun(desk, in_a_row(("only", lambda _: charging(bank)() and {})))
    desk.publish("rules: [{name: never, when: 'true', then: deny}]")

    run = approve(desk, run)

    assert ("had run as far as its pause" in run.error, bank.paid) == (True, [40])
