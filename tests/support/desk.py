"""Run graphs in the test's own process: the real runner and database, without a worker."""

import json
import sys
from uuid import uuid4

from agents.runtime.registry import load_agent
from agents.runtime.turns import advance
from agents.storage.databases import checkpoint_database
from approvals.accounts.users import add_user
from approvals.core import publishing
from approvals.core.reviews.decisions import Ballot, decide
from approvals.core.runs import control
from approvals.core.runs.steps import state_at
from approvals.models import Review, User
from approvals.policy.policy_file import load_policy

HOLDER = uuid4()


def checkpoints_of(run, columns="checkpoint_ns"):
    with checkpoint_database().session() as session:
        return session.execute(
            f"SELECT {columns} FROM checkpoints WHERE thread_id = ?", str(run.thread)
        )


def user(name, role="reviewer", groups=()):
    found = User.objects.filter(username=name).first()
    return found or add_user(name, role, actor="test", groups=groups)


class Desk:
    def __init__(self, folder, settings, monkeypatch):
        self.settings, self.monkeypatch, self.graphs = settings, monkeypatch, {}
        self.manifest = folder / "langgraph.json"
        self.sections = {}  # of the manifest, beside its graphs

    def add_agent(self, graph, name="agent"):
        """Put a graph in `langgraph.json`. Under a name already used, this is a deploy."""
        attribute = f"graph_{uuid4().hex}"
        self.monkeypatch.setattr(sys.modules[__name__], attribute, graph, raising=False)
        self.graphs[name] = f"{__name__}:{attribute}"
        self.manifest.write_text(json.dumps({"graphs": self.graphs} | self.sections))
        self.settings.HITL_AGENTS = self.manifest
        load_agent(name)
        return name

    def publish(self, policy_yaml):
        return publishing.publish(load_policy(policy_yaml), "test")

    def start(self, agent, input=None, by=None, **more):
        """`agent` is a name or a graph. Returns the run once it waits or has ended."""
        name = agent if isinstance(agent, str) else self.add_agent(agent)
        input = {} if input is None else input
        return self.work(control.start_run(name, input, by or user("app", "agent"), **more))

    def work(self, run):
        """What a worker does on a message."""
        advance(run.pk, HOLDER)
        run.refresh_from_db()
        return run

    def review(self, run):
        """The run's one open review."""
        assert run.status != "failed", run.traceback
        return Review.objects.open().get(run=run)

    def decide(self, review, verdict="approve", by=None, **ballot):
        """Decide, let a worker look, and return the run."""
        ballot = {"version": review.version, "confirm": True} | ballot
        decide(review.pk, by or user("reviewer"), Ballot(verdict, **ballot))
        review.refresh_from_db()
        return self.work(review.run)

    def state(self, run):
        return state_at(run)
