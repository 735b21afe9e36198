"""What the policy says of an agent's team, questions and breakpoints, put on its reviews."""

from approvals import audit
from approvals.core.catalog import agent_names
from approvals.core.locks import lock_review
from approvals.core.visibility import Agents
from approvals.models import Review, ReviewKind
from approvals.policy.document import Policy
from approvals.policy.rows import AgentEntry


def apply_agent_settings(review: Review, settings: AgentEntry) -> None:
    """An admin's buttons are offered only if the asking code would read every one as meant."""
    if review.kind == ReviewKind.BREAKPOINT and not review.in_subgraph:
        verdicts = settings.breakpoint
        review.state_on_verdict = verdicts and verdicts.model_dump(mode="json")
    elif review.kind == ReviewKind.QUESTION and review.raised_by_graph and review.choices is None:
        expected = review.expected_answer
        offers = (settings.node_answers.get(review.node), settings.answers)
        fitting = (o for o in offers if o and not any(map(review.problem_with, o.values())))
        review.buttons = dict(next(fitting, expected.buttons if expected else {}))


def hand_to_new_teams(old: Policy, new: Policy, actor: audit.Actor) -> None:
    """The event tells those who now see a waiting review, and empties the others' messages."""
    moved = Agents(frozenset(name for name, _ in old.teams.items() ^ new.teams.items()))
    for review in Review.objects.open().filter(moved.named_in("agent")).only("run", "action"):
        audit.record("review.moved", review, actor)


def reach_waiting_reviews(old: Policy, new: Policy, actor: audit.Actor) -> None:
    """Give waiting reviews their new buttons, as a new version so that old pages fail."""
    agents = [name for name in agent_names() if old.agent(name) != new.agent(name)]
    kinds = (ReviewKind.QUESTION, ReviewKind.BREAKPOINT)
    waiting = Review.objects.open().filter(agent__in=agents, kind__in=kinds).order_by("run")
    for review in map(lock_review, waiting.values_list("pk", flat=True)):
        before = list(review.buttons.items()), review.state_on_verdict
        apply_agent_settings(review, new.agent(review.agent))
        if review.is_open and before != (list(review.buttons.items()), review.state_on_verdict):
            review.version += 1
            review.save(update_fields=["buttons", "state_on_verdict", "version"])
            audit.record("review.settings_changed", review, actor, version=review.version)
