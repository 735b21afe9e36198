"""What the reviewer says in each graph, and what must have happened by the end."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Scenario:
    decisions: dict  # by what the review is about
    log: list
    effects: dict = field(default_factory=dict)


APPROVE = {"verdict": "approve"}
NEEDS_NOBODY = {"free", "draft", "a"}


def answer(value, **more):
    return {"verdict": "answer", "answer": value, **more}


# The second call is rejected, so an approval that reached the wrong call would show.
_PAYMENTS = Scenario(
    {
        "first": APPROVE | {"args": {"amount": 200}},
        "second": {"verdict": "reject", "reason": "Once is enough."},
    },
    ["paid 0", "paid 200", "second refused"],
    {"free": 0, "first": 200},
)
_SYNC = {
    "unkeyed": _PAYMENTS,
    "keyed": _PAYMENTS,
    "questions": Scenario(
        {"colour": answer("red"), "size": answer("large"), "shape": answer("round")},
        ["colour: red", "size: large", "shape: round"],
    ),
    "state_edits": Scenario(
        {
            "edited": APPROVE | {"state": {"log": ["rewritten"]}},
            "weight": answer("light", state={"note": "fragile"}),
        },
        ["rewritten", "paid 240", "weight: light", "note: fragile"],
        {"edited": 240},
    ),
    "breakpoints": Scenario(
        {"b": APPROVE, "c": APPROVE | {"state": {"note": "checked"}}, "read": APPROVE},
        ["a", "b", "c", "note: checked"],
    ),
    "branches": Scenario(
        {"beside": APPROVE, "colour": answer("red"), "inner": APPROVE},
        ["colour: red", "paid 240"],
        {"beside": 240},
    ),
}
SCENARIOS = _SYNC | {f"{name}_async": scenario for name, scenario in _SYNC.items()}


def subject_of(review):
    if review["args"]:
        return review["args"]["label"]
    if review["kind"] == "breakpoint":
        (node,) = review["payload"]["before"] + review["payload"]["after"]
        return node
    return review["payload"]
