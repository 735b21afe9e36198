"""One run, and the judgement of it from books that the product cannot see."""

import json
from collections import Counter
from uuid import uuid4

from tests.faults.scenarios import NEEDS_NOBODY, SCENARIOS


class Case:
    def __init__(self, site, agent, **input):
        self.name, self.agent = uuid4().hex, agent
        self.input = {"case": self.name, **input}
        self.book = site.folder / "books" / self.name
        self.book.touch()
        self.run = self.end = None
        self.accepted = []  # what the site has confirmed a decision about
        self.doubts = 0

    def __str__(self):
        return f"{self.agent} {self.input} (run {self.run})"

    def write(self, event, label):
        with self.book.open("a") as file:
            file.write(json.dumps({"event": event, "label": label}) + "\n")

    def lines(self, *events):
        lines = map(json.loads, self.book.read_text().splitlines())
        return [line for line in lines if line["event"] in events]

    def signal(self, name):
        self.book.with_suffix(f".{name}").touch()

    def points_passed(self):
        """A character for each, which is `!` straight after an effect."""
        return self.book.with_suffix(".points").read_text()

    def effects(self):
        """Like a payment provider, the books ignore a key that they have seen."""
        attempts = self.lines("effect")
        return list({line.get("key") or n: line for n, line in enumerate(attempts)}.values())

    def violations(self):
        return [*self._wrongs_on_the_way(), *self._wrong_ending()]

    def _wrongs_on_the_way(self):
        for label, times in Counter(line["label"] for line in self.effects()).items():
            if times > 1:
                yield f"the effect {label!r} happened {times} times"
        allowed = set(NEEDS_NOBODY)
        for line in self.lines("approving", "effect", "passed"):
            if line["event"] == "approving":
                allowed.add(line["label"])
            elif line["label"] not in allowed:
                yield f"{line['label']!r} ran without approval"
        if self.doubts and self.agent.startswith("keyed"):
            yield "a person was asked about a call that had a key"

    def _wrong_ending(self):
        scenario, effects = SCENARIOS[self.agent], self.effects()
        if sorted(self.accepted) != sorted(scenario.decisions):
            yield f"a decision was lost or skipped: those accepted were {self.accepted}"
        if not self.end:
            yield "the run is stuck"
        elif self.end["status"] != "completed":
            yield f"the run is {self.end['status']}: {self.end['error']}"
        elif self.end["state"]["log"] != scenario.log:
            yield f"the run ended with {self.end['state']['log']}"
        elif {line["label"]: line["amount"] for line in effects} != scenario.effects:
            yield f"the effects were {effects}"


def violations(cases):
    return [f"{case}: {violation}" for case in cases for violation in case.violations()]
