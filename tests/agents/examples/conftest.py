import pytest

from agents.loading.manifest import EXAMPLES


class Examples:
    """The example agents on a `Desk`, spoken to as the start form does."""

    def __init__(self, desk):
        self.desk, self.review, self.decide, self.state = desk, desk.review, desk.decide, desk.state

    def say(self, text, agent="support_desk", **more):
        return self.desk.start(agent, {"messages": [{"role": "user", "content": text}]}, **more)

    def settle(self, run, verdict="approve", **ballot):
        """Decide the run's one open review."""
        return self.decide(self.review(run), verdict, **ballot)

    def edit(self, run, **changes):
        return self.settle(run, args=self.review(run).args | changes)

    def reply(self, run):
        assert run.status == "completed", run.traceback or self.review(run).title
        return self.state(run)["messages"][-1]["content"]

    def calls(self, run):
        return list(run.actions.order_by("created_at").values_list("tool", "tier", "status"))


@pytest.fixture
def examples(desk, settings):
    settings.HITL_EXAMPLES = True
    settings.HITL_STARTING_POLICY = EXAMPLES.with_name("policy.yaml")
    return Examples(desk)
