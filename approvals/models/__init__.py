from approvals.models.accounts import ApiToken, IdempotentRequest, Role, User
from approvals.models.actions import Action, ActionStatus, CapCharge, Subject
from approvals.models.analyses import Analysis, AnalysisKind, LearnedModel
from approvals.models.attached import AttachedRequest, AttachedThread
from approvals.models.audit import AuditEvent, AuditHead, EventText
from approvals.models.catalog import Agent, Tool
from approvals.models.decisions import Decision, EditedField, Note, SavedReason, Verdict
from approvals.models.deliveries import (
    ON_REQUEST,
    TOPICS_OF_EVENT,
    Channel,
    Delivery,
    DeliveryStatus,
    Destination,
    Medium,
    OutboxEntry,
    Topic,
    Webhook,
)
from approvals.models.deployment import DatabaseIdentity, Heartbeat
from approvals.models.gateway import CancelledRequest, GatewayCall, McpServer
from approvals.models.grants import Grant
from approvals.models.incidents import Incident, IncidentStatus, Preventable, Severity
from approvals.models.opinions import Opinion, StoredAnswer, Suspension
from approvals.models.policies import DraftChange, KillSwitch, PolicyProposal, PolicyVersion
from approvals.models.recordings import DigestKey, Recording
from approvals.models.review_kinds import Rejection, ReviewKind
from approvals.models.reviews import Quorum, Review, ReviewStatus
from approvals.models.runs import PrunedThread, Rating, Run, RunStatus, Step
from approvals.models.secrets import KeyInUse, Secret
from approvals.models.signing_in import CacheEntry, DirectoryEntry, ProviderGroup, SignInSettings
from approvals.models.slack import SlackApp, SlackIdentity, SlackMessage
from approvals.models.streams import StreamBatch
from approvals.models.tallies import Tally, TallyProgress
from approvals.models.threads import Thread, ThreadLabel
from approvals.models.trust import Trust
from approvals.models.working_hours import WorkingHours
