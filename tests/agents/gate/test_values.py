"""Arguments and results as real code holds them: exact, or a clear error."""

import datetime
import enum
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

import numpy
import pytest
import requests
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, field_validator

from agents.sdk.stored_results import ResultNotKept, pack_value, unpack_value
from approvals.core.errors import Invalid
from hitl_site.sdk import ReviewMiddleware, ask, guarded
from tests.agents.kit import (
    HELLO,
    SAFE,
    agent_calling,
    answer,
    approve,
    final_state,
    returning,
    tool_node_calling,
    tool_results,
)
from tests.support.api import Api
from tests.support.desk import user

SIM = 89014103211118510720


class Price(BaseModel):
    cents: int

    @field_validator("cents")
    @classmethod
    def _from_dollars(cls, dollars):
        return dollars * 100


@dataclass(frozen=True, slots=True)
class Parcel:
    size: tuple


class Point(NamedTuple):
    x: int


class Level(enum.IntEnum):
    HIGH = 2


@pytest.mark.parametrize(
    "value",
    [
        {"a": (1, [2, {3}]), 4: frozenset("x"), (5,): None},
        [SIM, "a\ud800", b"\xff", float("inf"), 1.0, True],
        [Decimal("1.10"), UUID(int=1), Path("a"), datetime.date(2030, 1, 2), datetime.timedelta(1)],
        [OrderedDict(a=1), Counter("aab"), defaultdict(list, a=[1]), deque([1])],
        [Price(cents=5), Parcel((1, 2)), Point(1), Level.HIGH],
        Command(goto=[Send("a", {"b": (1,)})], update={"m": [ToolMessage("x", tool_call_id="1")]}),
        [numpy.int8(3), numpy.float32(0.1), numpy.bool_(False), numpy.array([1, 2], "int16")],
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_data_comes_back_in_its_own_types(value):
    assert repr(unpack_value(pack_value(value), "fetch")) == repr(value)


def declined():
    reply = requests.Response()
    reply.status_code = 402
    return reply


@pytest.mark.parametrize(
    "use",
    [
        bool,
        str,
        list,
        lambda r: r.ok,
        lambda r: r == 1,
        lambda r: f"{r}",
        lambda r: isinstance(r, int),
    ],
)
def test_any_use_of_what_is_not_data_names_the_tool(use):
    kept = unpack_value(pack_value({"id": 7, "reply": declined()}), "charge")

    assert kept["id"] == 7
    with pytest.raises(ResultNotKept, match="charge has already run, and the Response"):
        use(kept["reply"])


@pytest.mark.parametrize("use", ["truth", "state", "none"])
def test_a_declined_payment_does_not_come_back_as_paid(desk, use):
    charge = guarded(**SAFE)(declined)

    def ship():
        paid = charge()
        ask("Anything to add?")
        return {"truth": lambda: bool(paid), "state": lambda: paid, "none": list}[use]()

    run = answer(desk, desk.start(returning(ship)), "no")

    expected = ("completed", False) if use == "none" else ("failed", True)
    assert (run.status, "declined" in run.error) == expected


def test_what_an_error_carries_does_not_come_back_as_text_either(desk):
    @guarded(**SAFE)
    def charge():
        raise requests.HTTPError("402", response=declined())

    def ship():
        try:
            charge()
        except requests.HTTPError as error:
            ask("Anything to add?")
            return bool(error.response)

    assert "charge has already run" in answer(desk, desk.start(returning(ship)), "no").error


def test_a_model_reads_the_same_text_after_a_pause(desk):
    @guarded(cost="args.amount", **SAFE)
    def charge(amount: int):
        """Charge."""
        return declined()

    run = approve(desk, desk.start(tool_node_calling(charge, 0, 500), HELLO))

    assert tool_results(final_state(desk, run)) == ["<Response [402]>"] * 2


@pytest.mark.parametrize(
    ("value", "shown", "edit", "edited"),
    [
        (numpy.int64(240), 240, 200, numpy.int64(200)),
        (numpy.int8(5), 5, 300, 300),
        (numpy.float32(0.5), 0.5, 0.1, 0.1),
        (numpy.bool_(True), True, False, numpy.bool_(False)),
        (numpy.array([1, 2]), [1, 2], [3], numpy.array([3])),
        ([numpy.int32(1)], [1], [2], [numpy.int32(2)]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("is_edited", [False, True])
def test_a_scientific_number_is_shown_and_passed_exactly(
    desk, value, shown, edit, edited, is_edited
):
    review = desk.review(desk.start(returning(lambda: guarded_repr(value))))
    assert repr(review.args["value"]) == repr(shown)

    run = desk.decide(review, args={"value": edit} if is_edited else None)

    assert final_state(desk, run)["result"] == repr(edited if is_edited else value)


@guarded
def guarded_repr(value):
    return repr(value)


@pytest.mark.parametrize("value", [SIM, {"cards": [-SIM]}, "a\ud800"], ids=ascii)
@pytest.mark.parametrize("place", ["answer", "args", "state"])
def test_what_a_checkpoint_cannot_hold_is_refused_with_the_review_open(desk, value, place):
    asks = (lambda: interrupt("Which card?")) if place == "answer" else lambda: guarded_repr(1)
    run = desk.start(returning(asks))
    bodies = {"answer": value, "args": {"value": value}, "state": {"result": value}}
    verdict = "answer" if place == "answer" else "approve"

    reply = Api(user("reviewer")).decide(desk.review(run), verdict, **{place: bodies[place]})

    assert (reply.status_code, list(reply.json()["errors"])) == (422, [place])
    assert desk.review(run).version == 1


def test_the_agents_own_long_number_does_not_bar_an_edit_beside_it(desk):
    top_up = guarded(lambda sim, amount: f"{sim} {amount}")
    run = desk.start(returning(lambda: top_up(SIM, 5)))

    with pytest.raises(Invalid, match="Send it as text"):
        approve(desk, run, args={"sim": SIM + 1, "amount": 5})
    run = approve(desk, run, args={"sim": SIM, "amount": 6})

    assert final_state(desk, run)["result"] == f"{SIM} 6"


@pytest.mark.parametrize("name", ["callbacks", "idempotency_key"])
def test_an_argument_named_like_plumbing_reaches_the_reviewer_and_the_tool(desk, name):
    async def register(**arguments):
        return arguments

    schema = {"type": "object", "properties": {"app": {}, name: {}}}
    hook = StructuredTool(name="hook", description="Hook.", args_schema=schema, coroutine=register)
    args = {"app": "shop", name: ["on-paid"]}
    agent = agent_calling([hook], [("hook", args)], middleware=[ReviewMiddleware()])

    review = desk.review(desk.start(agent, HELLO))

    assert review.args == args
    assert "on-paid" in tool_results(final_state(desk, desk.decide(review)))[0]


def test_so_does_a_plain_functions(desk):
    hook = guarded(lambda callbacks: callbacks)

    review = desk.review(desk.start(returning(lambda: hook(["on-paid"]))))

    assert review.args == {"callbacks": ["on-paid"]}
    assert final_state(desk, desk.decide(review))["result"] == ["on-paid"]
