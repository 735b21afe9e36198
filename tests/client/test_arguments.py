"""What a reviewer is shown of a function's arguments, and what an edit becomes."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypedDict
from uuid import UUID

import pytest
from hitl_client import ActionRejected, Client, secret_names
from hitl_client.arguments import FunctionCall, JsonCall
from hitl_client.conversation import recent
from pydantic import BaseModel, Field, HttpUrl, PrivateAttr, RootModel, SecretStr


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


@dataclass
class Line:
    price: Decimal
    speed: Speed = Speed.SLOW


class Payee(BaseModel):
    name: str = Field(alias="Name")
    limit: int = Field(5, exclude=True)


Tags = RootModel[list[str]]
Password = Annotated[str, Field(json_schema_extra={"format": "password"})]


class Login(BaseModel):
    user: str
    pin: Password | None


class Point(NamedTuple):
    x: int
    y: int


class Options(TypedDict):
    due: date


def call_with(hint, value):
    def tool(value):
        return value

    tool.__annotations__ = {"value": hint}
    return FunctionCall(tool, "tool", (), (value,), {})


DAY, NOON = date(2030, 1, 2), datetime(2030, 1, 2, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("hint", "value", "shown", "edit", "runs"),
    [
        (float, 1.5, 1.5, 2, 2.0),
        (int, 1, 1, 2.0, 2),
        (float, float("inf"), "inf", 2, 2.0),
        (
            HttpUrl,
            HttpUrl("https://a.example"),
            "https://a.example/",
            "https://b.example/",
            HttpUrl("https://b.example"),
        ),
        (Tags, Tags(["a"]), ["a"], ["b"], Tags(["b"])),
        (Decimal, Decimal("0.1234567890123456789"), "0.1234567890123456789", 0.1, Decimal("0.1")),
        (Any, DAY, "2030-01-02", "2031-01-01", date(2031, 1, 1)),
        (datetime | None, None, None, "2030-01-02T12:00:00Z", NOON),
        (timedelta, timedelta(minutes=1), 60, 5, timedelta(seconds=5)),
        (UUID, UUID(int=1), str(UUID(int=1)), str(UUID(int=2)), UUID(int=2)),
        (Path, Path("a"), "a", "b", Path("b")),
        (bytes, b"a", "a", "base64:/w==", b"\xff"),
        (bytes, b"\xff", "base64:/w==", "test", b"test"),
        (Speed, Speed.SLOW, "slow", "fast", Speed.FAST),
        (set[int], {2, 1}, [1, 2], [3], {3}),
        (Point, Point(1, 2), [1, 2], [1, 3], Point(1, 3)),
        (dict[int, date], {1: DAY}, {"1": "2030-01-02"}, {"2": "2030-01-02"}, {2: DAY}),
        (Options | None, None, None, {"due": "2030-01-02"}, {"due": DAY}),
        (list[Line], [], [], [{"price": 2, "speed": "fast"}], [Line(Decimal(2), Speed.FAST)]),
        (Payee, Payee(Name="Al"), {"name": "Al", "limit": 5}, {"name": "Bo"}, Payee(Name="Bo")),
        ("OnlyForTypeCheckers", Decimal(1), 1, 2, Decimal(2)),
    ],
)
def test_a_value_is_shown_and_edited(hint, value, shown, edit, runs):
    call = call_with(hint, value)

    assert call.shown == {"value": shown}
    assert repr(call.run({"value": shown})) == repr(value)
    assert repr(call.run({"value": edit})) == repr(runs)


@pytest.mark.parametrize(
    ("hint", "value", "edit"),
    [
        (int, 1, 1.5),
        (int, 1, True),
        (float, 1.0, "1,5"),
        (str, "a", None),
        (bool, True, "no"),
        (Decimal, Decimal(1), "NaN"),
        (date, DAY, "01/02/2030"),
        (Literal["a", "b"], "a", "c"),
        (list[str], ["a"], "a"),
        (tuple[int, int], (1, 2), [1]),
        (Line, Line(Decimal(1)), {"prise": 2}),
        (Payee, Payee(Name="Al"), {"name": "Al", "limt": 1}),
    ],
)
def test_an_edit_that_does_not_fit_is_refused(hint, value, edit):
    with pytest.raises(ActionRejected, match="does not fit the tool: value"):
        call_with(hint, value).run({"value": edit})


@pytest.mark.parametrize("value", [object(), iter([]), float("nan"), {1: 1, "1": 2}])
def test_what_cannot_be_shown_is_refused(value):
    with pytest.raises(TypeError, match="argument 'value' of tool"):
        call_with(Any, [value])


def test_an_edit_leaves_the_rest_of_a_model_as_it_was():
    class Patch(BaseModel):
        name: str = ""
        email: str | None = None
        notes: dict[str, Any] = {}
        _dry: bool = PrivateAttr(False)
        _initial: str = PrivateAttr("")

        def model_post_init(self, _):
            self._initial = self.name[:1]

    patch = Patch(name="Ada", notes={"due": DAY})
    patch._dry = True
    call = call_with(list[Patch], [Patch(email="a@example.com"), patch])

    (ran,) = call.run({"value": [call.shown["value"][1] | {"name": "Bo"}]})

    assert ran.model_dump(exclude_unset=True) == {"name": "Bo", "notes": {"due": DAY}}
    assert (ran._dry, ran._initial) == (True, "B")


def test_a_secret_is_named_and_can_be_replaced():
    call = call_with(dict[str, SecretStr], {"pin": SecretStr("1234")})

    assert secret_names.in_value(call.values) == {"pin"}
    assert call.run({"value": {"pin": "4321"}}) == {"pin": SecretStr("4321")}


def test_a_secret_is_known_by_its_annotation():
    def tool(a: Password, b: SecretStr, c: RootModel[SecretStr], d: list[Login], e: str): ...

    assert secret_names.in_annotations(tool) == {"a", "b", "c", "pin"}
    assert secret_names.in_value({"unannotated": Login(user="al", pin="1234")}) == {"pin"}


@pytest.mark.parametrize("hint", [Login, Login | None, int, Literal["a"], tuple[int, int]])
def test_a_refused_edit_quotes_no_value(hint):
    for edit in ({"pin": "hunter2"}, ["hunter2"], "hunter2"):
        with pytest.raises(ActionRejected) as refused:
            call_with(hint, None).run({"value": edit})

        assert "hunter2" not in str(refused.value)


def test_arguments_that_failed_validation_run_only_once_they_are_mended():
    call = JsonCall("tool", {"n": "x"}, {}, lambda args: {"n": int(args["n"])})

    with pytest.raises(ActionRejected, match="Its arguments are not valid"):
        call.to_run(call.shown)
    assert call.to_run({"n": 1}) == {"n": 1}


def test_a_bare_schema_is_read_in_its_own_draft():
    pair = {"items": [{"type": "number"}, {"type": "string"}]}
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"pair": pair}}
    call = JsonCall("tool", {"pair": [1, "a"]}, schema)

    assert call.to_run({"pair": [2, "b"]}) == {"pair": [2, "b"]}
    with pytest.raises(ActionRejected, match="pair breaks the schema's 'type'"):
        call.to_run({"pair": [2, 2]})


def test_every_kind_of_parameter():
    def tool(self, a, /, *days: date, db, b=2, **more: Decimal):
        return self, a, days, db, b, more

    me, db = object(), object()
    call = FunctionCall(tool, "tool", ["db"], (me, 1, DAY), {"db": db, "c": Decimal(3)})

    assert call.shown == {"a": 1, "days": ["2030-01-02"], "b": 2, "c": 3}
    edited = call.shown | {"days": ["2030-01-02"] * 2, "d": "0.1"}
    assert call.run(edited) == (me, 1, (DAY, DAY), db, 2, {"c": 3, "d": Decimal("0.1")})
    for bad in (call.shown | {"db": "other"}, {"a": 1}):
        with pytest.raises(ActionRejected):
            call.run(bad)


def test_what_cannot_be_guarded_is_refused_at_once():
    client = Client("http://localhost", "token")

    def lines():
        yield "a"

    async def pay(password): ...

    with pytest.raises(TypeError, match="no parameter 'pasword'"):
        client.guarded(hidden=["pasword"])(pay)
    for wrong in (lines, 600, staticmethod(len), wraps(pay)(lambda password: None)):
        with pytest.raises(TypeError):
            client.guarded(wrong)
    with pytest.raises(ValueError, match="above 0"):
        client.guarded(timeout=float("nan"))


def test_nested_defaults_are_shown_but_left_to_the_tool():
    class Order(BaseModel):
        payees: list[Payee] | None
        note: str = ""

    call = JsonCall("tool", {"payees": [{"Name": "Al"}]}, Order.model_json_schema())

    assert call.shown == {"payees": [{"Name": "Al", "limit": 5}], "note": ""}
    assert call.to_run(call.shown) == {"payees": [{"Name": "Al"}]}


def test_a_long_conversation_keeps_its_end_and_says_so():
    kept = recent([{"role": "user", "content": f"{n} {'a' * 9_999}"} for n in range(500)])

    assert kept[0]["content"] == f"[{501 - len(kept)} earlier messages left out]"
    assert kept[-1]["content"].startswith("499 ")
