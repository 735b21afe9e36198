from approvals.models.accounts import ApiToken, IdempotentRequest, Role, User
from approvals.models.actions import Action, ActionStatus, Subject
from approvals.models.audit import AuditEvent
from approvals.models.catalog import Agent, Tool
from approvals.models.decisions import Decision, Note, SavedReason, Verdict
from approvals.models.policies import DraftChange, KillSwitch, PolicyVersion
from approvals.models.reviews import Quorum, Review, ReviewKind, ReviewStatus
from approvals.models.runs import Run, RunStatus, Step
from approvals.models.trust import Trust

__all__ = [
    "Action",
    "ActionStatus",
    "Agent",
    "ApiToken",
    "AuditEvent",
    "Decision",
    "DraftChange",
    "IdempotentRequest",
    "KillSwitch",
    "Note",
    "PolicyVersion",
    "Quorum",
    "Review",
    "ReviewKind",
    "ReviewStatus",
    "Role",
    "Run",
    "RunStatus",
    "SavedReason",
    "Step",
    "Subject",
    "Tool",
    "Trust",
    "User",
    "Verdict",
]
