"""The public Python names. They import without Django, so graphs can be unit-tested alone."""

from agents.gate.asking import ask, hand_over, review_output
from agents.gate.guarding import guarded
from agents.gate.host import ActionRejected
from agents.gate.middleware import ReviewMiddleware
from agents.gate.simulation import simulated_reviewer
from approvals.policy.confidence import infer_confidence

__all__ = [
    "ActionRejected",
    "ReviewMiddleware",
    "ask",
    "guarded",
    "hand_over",
    "infer_confidence",
    "review_output",
    "simulated_reviewer",
]
