"""The public Python names. They import without Django, so graphs can be unit-tested alone."""

from agents.sdk.ask import ask, hand_over, review_output
from agents.sdk.guard import guarded
from agents.sdk.host import ActionRejected
from agents.sdk.middleware import ReviewMiddleware
from agents.sdk.testing import simulated_reviewer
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
