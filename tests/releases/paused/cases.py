"""How each run is left by a release, and how it must end after the upgrade."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tests.support.site import Site
from tests.support.waiting import wait_for

HERE = Path(__file__).parent


@dataclass
class Case:
    """A step is how a review's `title` starts, and the decision on it."""

    agent: str
    before: list  # decided and delivered by that release
    after: list  # all that a person is asked after the upgrade
    result: Any
    effects: list  # of the run's whole life, in any order
    unheard: list = field(default_factory=list)  # decided there while no worker ran
    says: str = ""
    status: str = "completed"


def approve(tool, **more):
    return f"approval {tool}", more


def reject(tool):
    return f"approval {tool}", {"verdict": "reject", "reason": "No"}


def answer(question, value):
    return f"question {question}", {"verdict": "answer", "answer": value}


def rerun(tool):
    return f"rerun {tool}", {}


def did(*effects):
    return [f"did {effect}" for effect in effects]


BOOK, SEAT, NEXT = approve("book"), answer("Seat?", "aisle"), answer("Next?", "go")
ANN, BOB = approve("pay ann"), approve("pay bob")
ONE, TWO, THREE = (answer("Sure?", word) for word in ("one", "two", "three"))
TWICE, BOTH = ["start", "start", "end"], ["pay ann", "pay bob"]
CHARGES = ["charge ann 5", "charge bob 5"]
SIGN_INS_AS_SHOWN = ["sign in ••••••••", "sign in ••••••••²"]
SIGN_INS = ["sign in first-key", "sign in second-key"]

CASES = {
    "tool at ask": Case("tool_asks", [BOOK], [SEAT, rerun("book")], "aisle", TWICE),
    "tool at interrupt": Case("tool_interrupts", [BOOK], [SEAT, rerun("book")], "aisle", TWICE),
    "tool at call": Case(
        "tool_calls",
        [BOOK],
        [approve("pay airline"), rerun("book")],
        "did pay airline",
        [*TWICE, "pay airline"],
    ),
    "tool with an unheard answer": Case(
        "tool_interrupts", [BOOK], [rerun("book")], "aisle", TWICE, unheard=[SEAT]
    ),
    "resumable tool": Case(
        "resumable",
        [approve("survey"), SEAT],
        [answer("Meal?", "fish")],
        "did aisle fish",
        ["aisle fish"],
    ),
    "equal question after a tool": Case(
        "equal_after_tool",
        [approve("confirm"), ONE],
        [TWO],
        ["did confirm one", "two"],
        ["confirm one"],
    ),
    "equal questions around a tool": Case(
        "equal_around_tool",
        [ONE, approve("confirm"), TWO],
        [THREE],
        ["one", "did confirm two", "three"],
        ["confirm two"],
    ),
    "equal question in a paused tool": Case(
        "equal_around_tool",
        [ONE, approve("confirm")],
        [TWO, rerun("confirm"), THREE],
        ["one", "did confirm two", "three"],
        ["confirm two"],
    ),
    "no in a paused tool": Case(
        "yes_before_tool",
        [answer("Sure?", True), approve("purge")],
        [answer("Sure?", False), rerun("purge")],
        "kept",
        [],
    ),
    "equal call in a paused tool": Case(
        "equal_calls_around_tool",
        [approve("pay airline"), BOOK],
        [approve("pay airline"), rerun("book"), approve("pay airline")],
        did("pay airline") * 3,
        [*TWICE, *["pay airline"] * 3],
    ),
    "branch beside a finished tool": Case(
        "branch_beside_tool",
        [approve("confirm"), answer("First?", "a"), ONE],
        [answer("Second?", "b")],
        ["a", "b", "did confirm one"],
        ["confirm one"],
    ),
    "equal questions": Case("equal_questions", [ONE], [TWO, THREE], ["one", "two", "three"], []),
    "equal calls": Case("equal_calls", [ANN], [ANN, ANN], did("pay ann") * 3, ["pay ann"] * 3),
    "method": Case("methods", [approve("charge")], [approve("charge")], did(*CHARGES), CHARGES),
    "secret": Case(
        "secrets", [approve("sign_in")], [approve("sign_in")], did(*SIGN_INS_AS_SHOWN), SIGN_INS
    ),
    "key added": Case(
        "keyed",
        [approve("send A")],
        [approve("send B")],
        did("send A", "send B"),
        ["send A", "send B"],
    ),
    "no key": Case(
        "unkeyed",
        [approve("stamp")],
        [NEXT, approve("stamp", verdict="same")],
        ["did stamp", "go"],
        ["stamp"],
    ),
    # Both are buttons that 0.1 offered, and both are true to Python.
    "guessed no": Case(
        "yes_or_no",
        [],
        [answer("Delete?", {"approved": False}), answer("Delete?", False)],
        "kept",
        [],
    ),
    "unheard guessed no": Case(
        "yes_or_no", [], [answer("Delete?", False)], "kept", [], [answer("Delete?", "reject")]
    ),
    "delivered guessed yes": Case(
        "yes_or_no_then_ask",
        [answer("Delete?", "approve")],
        [answer("Why?", "old")],
        ["old", "did delete"],
        ["delete"],
    ),
    "inbox accepted": Case("inbox_without_ignore", [], [approve("mail")], "did mail", ["mail"]),
    "inbox ignored": Case("inbox_with_ignore", [], [reject("mail")], "ignored", []),
    "inbox refused": Case(
        "inbox_without_ignore", [], [reject("mail")], None, [], status="cancelled"
    ),
    "unheard approval": Case("one_payment", [], [], "did pay ann", ["pay ann"], [ANN]),
    "unheard edit": Case(
        "one_payment", [], [], "did pay cy", ["pay cy"], [approve("pay ann", args={"to": "cy"})]
    ),
    "unheard inbox rejection": Case("inbox_with_ignore", [], [], "ignored", [], [reject("mail")]),
    "unheard equal answer": Case(
        "equal_questions", [ONE], [THREE], ["one", "two", "three"], [], [TWO]
    ),
    "memory in a tool": Case(
        "memory_in_tool",
        [approve("delegate a"), approve("pay a"), approve("delegate b")],
        [approve("pay a+b"), rerun("delegate")],
        did("pay a", "pay a+b"),
        ["pay a", "pay a+b"],
    ),
    "memory in a node": Case(
        "memory_in_node", [], [approve("pay a"), NEXT], ["did pay a", "go"], ["pay a"]
    ),
    "finished memory in a node": Case(
        "memory_in_node", [approve("pay a")], [NEXT], ["did pay a", "go"], ["pay a"]
    ),
    "two subgraphs": Case(
        "two_subgraphs",
        [approve("pay sub")],
        [approve("pay sub")],
        did("pay sub") * 2,
        ["pay sub"] * 2,
    ),
    "tasks": Case(
        "tasks",
        [ANN, SEAT],
        [BOB],
        ["did prepare", "did pay ann", "aisle", "did pay bob"],
        ["prepare", *BOTH],
    ),
    "parallel tasks": Case("parallel_tasks", [BOB], [ANN], did(*BOTH), BOTH),
    "tasks in a node": Case("tasks_in_node", [ANN], [BOB], did(*BOTH), BOTH),
    "unused object": Case("unused_object", [approve("fetch")], [NEXT], "go", ["fetch"]),
    "object beside data": Case(
        "object_beside_data", [approve("fetch")], [NEXT], [7, "go"], ["fetch"]
    ),
    "failed tool": Case(
        "failing_tool",
        [ANN, approve("wire")],
        [("unknown_outcome wire", {"verdict": "answer", "answer": {"happened": False}})],
        did("pay ann", "wire"),
        ["pay ann", "wire"],
    ),
    "failed tool with a key": Case(
        "failing_tool_with_key",
        [ANN, approve("wire")],
        [],
        did("pay ann", "wire"),
        ["pay ann", "wire"],
    ),
    "failed node": Case(
        "failing_node", [SEAT, ANN], [], ["aisle", "did pay ann", None], ["pay ann"]
    ),
    "own store": Case("own_store", [], [NEXT], ["from own", "changed"], []),
    "no store": Case("no_store", [], [NEXT], ["from none", "changed"], []),
}
# A batch is heard only after the upgrade, and LangChain puts its refusals first.
EDITED = "A reviewer changed boxes from null to 3 before this ran."
ENDS = {"batched": f"refused, {EDITED}", "per_call": "did ship ann 3, refused"}
for mode, ann_and_bob in ENDS.items():
    CASES |= {
        f"{mode}, partly decided": Case(
            mode,
            [approve("ship ann", args={"to": "ann", "boxes": 3}), reject("ship bob")],
            [approve("ship cy")],
            f"{ann_and_bob}, did ship cy 1",
            ["ship ann 3", "ship cy 1"],
            says="ship ann, ship bob, ship cy",
        ),
        f"{mode}, unheard": Case(
            mode, [], [], "did ship ann 1", ["ship ann 1"], [approve("ship ann")], "ship ann"
        ),
        f"{mode}, guarded": Case(mode, [], [ANN], "did pay ann", ["pay ann"], says="pay ann"),
        f"{mode}, guarded and half done": Case(
            mode,
            [ANN],
            [BOB] if mode == "batched" else [BOB, ANN],  # 0.1 has asked about Ann a second time
            "did pay ann, did pay bob",
            BOTH,
            says="pay ann, pay bob",
        ),
    }
ONLY_IN_0_1 = ("guessed no", "unheard guessed no", "delivered guessed yes", "key added")
# It asks about a changed call at once, and shows a tool's defaults.
EDITED_FROM_1 = EDITED.replace("null", "1")
CHANGED_IN_0_2 = {
    "no key": {"after": [approve("stamp", verdict="same"), NEXT]},
    "batched, partly decided": {"result": f"refused, {EDITED_FROM_1}, did ship cy 1"},
    "per_call, partly decided": {"result": f"{EDITED_FROM_1}, refused, did ship cy 1"},
    "per_call, guarded and half done": {"after": [BOB]},
}


def cases_of(release):
    if release == "0.1":
        return CASES
    names = (name for name in CASES if name not in ONLY_IN_0_1)
    return {name: replace(CASES[name], **CHANGED_IN_0_2.get(name, {})) for name in names}


def new_site(folder, **env):
    return Site(folder, HITL_AGENTS=HERE / "project", HITL_SECRET_KEY="only-for-tests", **env)


def title(review):
    if review["tool"]:
        values = map(str, (review["args"] or {}).values())
        return " ".join([review["kind"], review["tool"], *values])
    return f"{review['kind']} {review['payload']}"


def at_rest(site, run):
    """The run and its open reviews, once it needs a person or has ended."""

    def rested():
        found = site.get(f"/runs/{run}").json()
        reviews = site.open_reviews(run)
        is_busy = found["status"] in ("queued", "running")
        if is_busy or (found["status"] == "waiting" and not reviews):
            return None
        return found, reviews

    return wait_for(rested, "the run to rest")


def find(reviews, start):
    return next((review for review in reviews if title(review).startswith(start)), None)


def effects_in(folder):
    file = folder / "effects.jsonl"
    return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []
