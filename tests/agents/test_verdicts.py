"""What each verdict, and the lack of one, does to each kind of review."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone
from langgraph.types import interrupt

from approvals.core.actions import execution
from approvals.core.errors import Invalid
from approvals.core.reviews.deadlines import pass_deadlines
from approvals.models import Run
from hitl_site.sdk import ActionRejected, ask, hand_over, review_output
from tests.agents.kit import final_state, killed_at, returning

CANCELLED = object()
NO = {"verdict": "reject", "reason": "No"}


def saying(answer):
    return {"verdict": "answer", "answer": answer}


@pytest.fixture
def review_of(desk, bank):
    def start(source):
        def work():
            try:
                return {
                    "question": lambda: ask("Size?"),
                    "interrupt": lambda: interrupt("Size?"),
                    "breakpoint": lambda: "went on",
                    "output": lambda: review_output("Draft"),
                    "handover": lambda: hand_over("Angry"),
                }.get(source, lambda: bank.pay(20))()
            except ActionRejected as rejected:
                return f"refused: {rejected.reason}"

        stops = ["only"] if source == "breakpoint" else []
        review = desk.review(desk.start(returning(work, interrupt_before=stops)))
        if source == "unknown_outcome":
            with killed_at(execution, "report"):
                desk.decide(review)
            review = desk.review(desk.work(Run.objects.get()))
        assert review.kind == source.replace("interrupt", "question")
        return review

    return start


@pytest.mark.parametrize(
    ("source", "ballot", "result", "paid"),
    [
        ("approval", {}, "paid 20", [20]),
        ("approval", NO, "refused: No", []),
        ("approval", saying("In cash"), "In cash", []),
        ("question", saying({"size": 1}), {"size": 1}, []),
        ("question", NO, CANCELLED, []),
        ("interrupt", saying([1]), [1], []),
        ("interrupt", NO, CANCELLED, []),
        ("breakpoint", {}, "went on", []),
        ("breakpoint", NO, CANCELLED, []),
        ("output", {}, "Draft", []),
        ("output", {"args": {"text": "Mine"}}, "Mine", []),
        ("output", NO, "refused: No", []),
        ("handover", saying("Phoned"), "Phoned", []),
        ("handover", NO, CANCELLED, []),
        ("unknown_outcome", saying({"happened": True, "result": "seen"}), "seen", [20]),
        ("unknown_outcome", saying({"happened": False}), "paid 20", [20, 20]),
        ("unknown_outcome", NO, CANCELLED, [20]),
    ],
)
def test_a_verdict_has_its_effect(desk, bank, review_of, source, ballot, result, paid):
    run = desk.decide(review_of(source), **ballot)

    assert (CANCELLED if run.status == "cancelled" else final_state(desk, run)["result"]) == result
    assert bank.paid == paid


@pytest.mark.parametrize(
    ("source", "ballot"),
    [
        ("question", {}),
        ("handover", {}),
        ("unknown_outcome", {}),
        ("unknown_outcome", saying("yes")),
        ("breakpoint", saying("yes")),
        ("output", saying("yes")),
    ],
)
def test_a_verdict_that_does_not_fit_is_refused(desk, review_of, source, ballot):
    with pytest.raises(Invalid):
        desk.decide(review_of(source), **ballot)


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("approval", "completed"),
        ("output", "completed"),
        ("question", "cancelled"),
        ("interrupt", "cancelled"),
        ("breakpoint", "cancelled"),
        ("handover", "cancelled"),
        ("unknown_outcome", "waiting"),
    ],
)
def test_silence_never_approves(desk, bank, review_of, source, status):
    run = review_of(source).run
    paid = list(bank.paid)

    with time_machine.travel(timezone.now() + timedelta(days=2)):
        pass_deadlines()
        desk.work(run)

    assert (run.status, bank.paid) == (status, paid)
    if status == "completed":
        assert desk.state(run)["result"].startswith("refused: Nobody decided within")
