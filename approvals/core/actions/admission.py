"""Admit a tool call: assess it once, store it, and open its review if it needs one.

Every call comes in here, whether a hosted graph makes it or an agent that runs elsewhere. Where a
rule reads the second opinion, the action waits with no review, and `finish` does the rest.
"""

from dataclasses import asdict, dataclass, field, replace
from typing import Any
from uuid import UUID, uuid4

from django.db.models import QuerySet
from django.utils import timezone

from approvals import audit
from approvals.core import catalog
from approvals.core.actions import counting, opinion_requests, spot_checks
from approvals.core.actions.assessing import assess_action, set_assessment, store_assessment
from approvals.core.actions.subjects import index_subjects
from approvals.core.locks import LockedRun
from approvals.core.policies import active_version, may_have_learned_risk
from approvals.core.reviews.lifecycle import ReviewRequest, open_review
from approvals.core.secrets import conceal
from approvals.insights.learning import scoring
from approvals.models import Action, ActionStatus, Opinion, ReviewKind, TallyProgress, Tool
from approvals.policy.assessment import REFUSED_BEFORE, Assessment
from approvals.policy.facts import Call, Declaration
from approvals.sql import writes
from approvals.sql.compiled import compiled_once
from approvals.values.changes import same

REJECTIONS_BEFORE_HANDOVER = 2
FAILURES_BEFORE_HANDOVER = 3
MAY_BE_A_REPEAT = "Its step ran again and went another way, so this may repeat an earlier call"


@dataclass(frozen=True)
class Proposal:
    tool: str
    args: dict[str, Any]
    scope: str
    checkpoint: str
    schema: dict[str, Any] | None = None
    declared: Declaration | None = None
    is_catalogued: bool = False  # the list of tools already has this schema and these facts
    follows_setbacks: bool = True  # an action of its run may have failed or been rejected
    idempotent: bool = False
    in_subgraph: bool = False
    # `args` with references for secrets, if the caller has worked that out before it took the lock.
    stored_args: dict[str, Any] | None = None
    session: str = ""  # the run's thread, unless given
    identity: dict[str, Any] | None = None
    model_call: str = ""
    needs_review: str = ""  # why a person must look, even if the policy would let it run
    # The calls that its step made before and has now left out, as `Review.earlier` holds them.
    earlier: dict[str, Any] | None = None
    unasked: str = ""  # a question that its step asked before and has now left out
    id: UUID = field(default_factory=uuid4)

    @property
    def doubt(self) -> str:
        """Why a person must look, unless the call is harmless."""
        if self.earlier:
            return MAY_BE_A_REPEAT
        return self.unasked and f"Its step ran again without asking “{self.unasked}”"


def admit(
    run: LockedRun, proposal: Proposal, position: int = 0, asked: ReviewRequest | None = None
) -> Action:
    """Store the call as an action that is approved, denied or pending.

    `asked` is the review to open, if the graph has asked for the approval in its own words.
    """
    action = _new_action(run, proposal, position)
    may_be_stuck = proposal.follows_setbacks and action.tier != "deny" and not proposal.earlier
    stuck = _sign_of_being_stuck(action) if may_be_stuck else None
    if action.tier == "auto" and not stuck:
        action.status = ActionStatus.APPROVED
        action.spot_check_rate = spot_checks.rate_for(action)
    if action.status != ActionStatus.PENDING:
        _store(action, proposal)
        return action
    request = asked or ReviewRequest(ReviewKind.APPROVAL, schema=proposal.schema)
    request = replace(
        ReviewRequest(ReviewKind.HANDOVER, prompt=stuck) if stuck else request,
        key=f"action:{action.pk}",
        earlier=proposal.earlier,
        checkpoint=action.checkpoint,
        in_subgraph=proposal.in_subgraph,
    )
    opinion = None if stuck else opinion_requests.for_action(action, proposal.in_subgraph)
    if opinion and opinion.is_awaited:
        later = {"needs_review": proposal.needs_review, "doubt": proposal.doubt}
        opinion.admission = later | {"request": asdict(request)}
    _store(action, proposal, opinion)
    if not (opinion and opinion.is_awaited):
        open_review(run, request, action)
    return action


def finish(run: LockedRun, opinion: Opinion) -> None:
    """The assessment of a pending action, now that its opinion has come or will not."""
    action, later = opinion.action, opinion.admission
    action.second_opinion = opinion.p_wrong
    assessment = _assess(action, later["needs_review"] or opinion.problem, later["doubt"])
    if assessment.tier == "auto" and _is_a_second_try(action):
        assessment = assessment.reviewed(REFUSED_BEFORE)
    is_its_doing = assessment.tier == "deny" and opinion.why and _reads_opinion(action, assessment)
    store_assessment(action, assessment)
    action.update(second_opinion=action.second_opinion, trust_snapshot=action.trust_snapshot)
    TallyProgress.forget_since(action.created_at)
    if assessment.tier == "deny":
        reason = action.assessment.reasons[0]
        reason += f". A second opinion says: {opinion.why}" if is_its_doing else ""
        action.move_to(ActionStatus.DENIED, reason=reason, ended_at=timezone.now())
        audit.record("action.denied", action, **_sealed(action))
        return
    audit.record("action.assessed", action, **_sealed(action))
    if assessment.tier == "auto":
        action.move_to(ActionStatus.APPROVED, spot_check_rate=spot_checks.rate_for(action))
    else:
        request = later["request"] | {"subgraph_state": opinion.subgraph_state}
        open_review(run, ReviewRequest(**request), action)


def _new_action(run: LockedRun, proposal: Proposal, position: int) -> Action:
    version = active_version()
    call = Call(proposal.tool, proposal.args, run.agent, declared=proposal.declared)
    names, args = version.policy.secret_arguments(call), proposal.stored_args
    if args is None or not names <= run.secrets.names:
        args = conceal(run, proposal.args, names)
    action = Action(
        id=proposal.id,
        run=run,
        scope=proposal.scope,
        position=position,
        checkpoint=proposal.checkpoint,
        identity=proposal.identity,
        model_call=proposal.model_call,
        agent=run.agent,
        tool=proposal.tool,
        session=proposal.session or str(run.thread),
        account_id=run.started_by_id,
        on_behalf_of=run.on_behalf_of,
        trust_id=run.trust_id,
        proposed_args=args,
        args=args,
        declared=catalog.declaration_json(proposal.declared),
        idempotent=proposal.idempotent,
        policy_version=version,
        checked_under=version.number,
        status=ActionStatus.PENDING,
    )
    rules_need_risk = version.policy.reads_learned_risk
    if rules_need_risk:
        scoring.score(action)
    assessment = _assess(action, proposal.needs_review, proposal.doubt)
    # Set once its caps are locked, so that a backtest meets actions in the order they were counted.
    action.created_at = timezone.now()
    if assessment.is_held and not rules_need_risk and may_have_learned_risk():
        scoring.score(action)
    set_assessment(action, assessment)
    if assessment.tier == "deny":
        action.status, action.reason = ActionStatus.DENIED, action.assessment.reasons[0]
        action.ended_at = timezone.now()
    return action


def _assess(action: Action, needs_review: str, doubt: str) -> Assessment:
    assessment = assess_action(action, action.policy_version, is_new=True)
    if trust := action.trust:
        reset_at = trust.reset_at.isoformat()
        action.trust_snapshot = {"track_record": asdict(trust.record), "trust_reset_at": reset_at}
    if needs_review:
        return replace(assessment.reviewed(needs_review), floored=True)
    return assessment.reviewed(doubt) if doubt and not assessment.is_harmless else assessment


def _store(action: Action, proposal: Proposal, opinion: Opinion | None = None) -> None:
    writes.insert(action)
    if opinion:
        writes.insert(opinion)
    index_subjects(action)
    counting.charge((action, key) for key in action.assessment.cap_keys)
    # An outside caller's word must not overwrite a hosted tool's facts.
    if action.run.elsewhere and not proposal.is_catalogued:
        Tool.objects.get_or_create(agent=action.agent, name=action.tool)
    elif not proposal.is_catalogued:
        catalog.note_tool(action.agent, action.tool, proposal.declared, proposal.schema)
    kind = "action.denied" if action.status == ActionStatus.DENIED else "action.proposed"
    undecided = {"tier": ""} if opinion and opinion.is_awaited else {}
    audit.record(kind, action, **_sealed(action) | undecided)


def _sealed(action: Action) -> dict[str, Any]:
    return {
        "tool": action.tool,
        "tier": action.tier,
        "score": str(action.score),
        "policy_version": action.policy_version_id,
        **audit.cost_of(action),
    }


def _reads_opinion(action: Action, assessment: Assessment) -> bool:
    denying = (rule for rule in action.policy_version.policy.opinion_rules if rule.then == "deny")
    return any(rule.name in assessment.rules for rule in denying)


def _is_a_second_try(action: Action) -> bool:
    """A model's answers vary, so an agent could try until one was low enough."""
    earlier = Action.objects.filter(
        session=action.session, tool=action.tool, created_at__lt=action.created_at, approved_at=None
    )
    stopped = earlier.exclude(tier="auto").values_list("status", "proposed_args")
    return action.has_own_session and any(
        status == ActionStatus.REJECTED or same(args, action.proposed_args)
        for status, args in stopped
    )


def _sign_of_being_stuck(action: Action) -> str | None:
    latest = [earlier.status for earlier in _latest_actions(action.run_id)]
    if latest.count(ActionStatus.FAILED) == FAILURES_BEFORE_HANDOVER:
        return f"The agent's last {FAILURES_BEFORE_HANDOVER} actions all failed."
    if len(latest) >= REJECTIONS_BEFORE_HANDOVER:
        proposed = (earlier.proposed_args for earlier in _rejected(action.run_id, action.tool))
        if sum(same(args, action.args) for args in proposed) >= REJECTIONS_BEFORE_HANDOVER:
            return "The agent proposes this again, though it has been rejected twice."
    return None


@compiled_once
def _latest_actions(run_id: UUID) -> QuerySet[Action]:
    latest = Action.objects.filter(run=run_id).only("status").order_by("-created_at")
    return latest[:FAILURES_BEFORE_HANDOVER]


@compiled_once
def _rejected(run_id: UUID, tool: str) -> QuerySet[Action]:
    rejected = Action.objects.filter(run=run_id, tool=tool, status=ActionStatus.REJECTED)
    return rejected.only("proposed_args")
