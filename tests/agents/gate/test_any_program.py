"""Whatever a node does, whatever people decide and wherever the worker dies, the promises hold.

`PROGRAMS=2000` tries more programs, and `PROGRAMS_FROM` sets the first seed.
"""

import json
import os
from collections import Counter
from contextlib import suppress
from random import Random

import pytest

from agents.storage.savers import Saver
from approvals.core.reviews.decisions import Ballot, decide
from approvals.core.runs import control
from approvals.models import Review
from tests.agents.gate.programs import POLICY, Node, World, random_program
from tests.agents.kit import Killed
from tests.support.desk import user

FIRST = int(os.environ.get("PROGRAMS_FROM", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("PROGRAMS", 60)))
MOST_DECISIONS = 400
IMPATIENT_AFTER = 25
CHILDREN = ("subgraph", "task", "nested")
FIELDS = ("site", "customer", "note")


def frozen(tool, args):
    return tool, *(args[name] for name in FIELDS), args["amount"]


class Person:
    """Decides at random, and notes all that was decided. Each reply names what it is a reply to."""

    def __init__(self, random, world):
        self.random, self.world = random, world
        self.allowed = Counter()  # effects, by tool and exact arguments
        self.restarts = Counter()
        self.may_differ = {}  # the fields that they said do not matter, by site
        self.decisions = 0

    def decide(self, review):
        self.decisions += 1
        ballot = getattr(self, f"_at_{review.kind}")(review)
        if "same" in review.verdicts and self._says_same(review):
            ballot = {"verdict": "same"}
        elif ballot["verdict"] == "approve":
            granted = self.restarts if review.kind == "rerun" else self.allowed
            granted[frozen(review.tool, ballot.get("args", review.args))] += 1
        decide(review.pk, user("reviewer"), Ballot(version=review.version, confirm=True, **ballot))

    def _says_same(self, review):
        now, then = _asked_in(review), _asked_in(review.left_out[0])
        is_impatient = self.decisions > IMPATIENT_AFTER and now["site"] == then["site"]
        if not (is_impatient or (now["site"] == then["site"] and self.random.random() < 0.5)):
            return False
        differing = {name for name in FIELDS if now[name] != then[name]}
        self.may_differ.setdefault(now["site"], set()).update(differing)
        return True

    def _at_approval(self, review):
        about = json.dumps(review.args)
        return self.random.choice(
            [
                *[{"verdict": "approve"}] * 4,
                {"verdict": "approve", "args": review.args | {"amount": 7}},
                {"verdict": "reject", "reason": about},
                {"verdict": "answer", "answer": about},
            ]
        )

    def _at_question(self, review):
        return {"verdict": "answer", "answer": _asked_in(review)}

    def _at_handover(self, review):
        return {"verdict": "answer", "answer": json.dumps(review.args)}

    def _at_rerun(self, review):
        return {"verdict": "approve"}

    def _at_unknown_outcome(self, review):
        """They look in the books, and count the equal calls that are known to have run."""
        call = frozen(review.tool, review.args)
        others = review.run.actions.filter(tool=review.tool, status="succeeded")
        known = sum(frozen(other.tool, other.args) == call for other in others)
        happened = [frozen(*effect) for effect in self.world.effects].count(call) > known
        if review.tool == "nested":  # it began, and must start again if it is to finish
            self.restarts[call] += 1
            happened = False
        return {"verdict": "answer", "answer": {"happened": happened, "result": review.args}}


def _asked_in(item):
    if item.tool:
        return item.proposed_args if hasattr(item, "proposed_args") else item.action.proposed_args
    is_text = isinstance(item.payload, str)
    return dict(zip(FIELDS, item.payload.split(" "), strict=True)) if is_text else item.payload


def statements_in(program):
    for statement in program:
        yield statement
        yield from statements_in(statement.body)


def wrong_effects(program, world, person):
    """With `wrong_outcomes`, this is the plain model."""
    kinds = {statement.site: statement.kind for statement in statements_in(program)}
    for call, times in Counter(frozen(*effect) for effect in world.effects).items():
        tool, site = call[:2]
        is_inside = any(kinds[site[:end]] in CHILDREN for end in range(1, len(site), 2))
        if tool == "look" and is_inside:
            continue  # harmless, and rightly made again by each new sub-agent or tool around it
        # In a loop, a person may have let one customer's call stand for another's as well.
        is_merged = kinds[site] == "loop" and "customer" in person.may_differ.get(site, ())
        written = 2 if kinds[site] == "twice" or is_merged else 1
        alone = written * (tool in ("tip", "look"))
        if times > alone + person.allowed[call] + person.restarts[call]:
            yield f"{call} happened {times} times, with {person.allowed[call]} approvals"
        # Inside something that a person let run anew, an equal call is another call.
        if times > written + person.restarts[call] and not is_inside:
            yield f"{call} happened {times} times, and the program makes it {written}"


def wrong_outcomes(world, person):
    for tool, asked, got in world.received:
        if tool == "swallowed":
            yield f"`except Exception` caught {got}"
            continue
        got = json.loads(got) if isinstance(got, str) else got
        differing = {name for name in FIELDS if got[name] != asked[name]}
        excused = {"note"} if tool == "keyed" else set()
        for site, fields in person.may_differ.items():
            if site == asked["site"]:
                excused |= set(FIELDS[1:]) if tool == "ask" else fields  # its text is one field
            elif site.startswith(f"{asked['site']}.") and tool in CHILDREN:
                excused |= set(FIELDS[1:])  # the person's word covered the way there
        if differing - excused:
            yield f"{tool} asked for {asked} and was given the outcome of {got}"


def work(desk, run, random, world):
    """One worker may die at a random point, and another then takes over."""
    world.fuse = random.randrange(8) if random.random() < 0.25 else None
    with suppress(Killed, BaseExceptionGroup):
        desk.work(run)
    world.fuse = None
    return desk.work(run)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("seed", SEEDS)
def test_only_what_was_approved_happens_once_and_for_the_call_that_asked(desk, monkeypatch, seed):
    random, world, store = Random(seed), World(), Saver.put_writes
    program, person = random_program(random), Person(random, world)
    monkeypatch.setattr(Saver, "put_writes", lambda *args: world.pass_point() or store(*args))
    desk.publish(POLICY)
    agent = desk.add_agent(Node(world, is_async=seed % 2).graph(program))

    run = work(desk, control.start_run(agent, {}, user("app", "agent")), random, world)
    while (waiting := Review.objects.open().filter(run=run)) and person.decisions < MOST_DECISIONS:
        reviews = sorted(waiting, key=lambda review: str(_asked_in(review)))
        for review in random.sample(reviews, random.randint(1, len(reviews))):
            person.decide(review)
        run = work(desk, run, random, world)

    assert {*wrong_effects(program, world, person), *wrong_outcomes(world, person)} == set()
    assert run.status == "completed", run.traceback
    assert not run.actions.filter(ended_at=None).exists()
