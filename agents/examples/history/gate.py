"""The gate's memory, without its queries. The evaluator is the real one."""

from collections import defaultdict
from dataclasses import asdict
from datetime import datetime
from decimal import Decimal
from itertools import takewhile

from approvals.models import Action, PolicyVersion
from approvals.models.actions import REFUSED
from approvals.policy import evaluator
from approvals.policy.assessment import Assessment, Context
from approvals.policy.demands import after_edit
from approvals.policy.trust import autonomy_of, has_approved_numbers
from approvals.services.actions.assessing import assessment_fields


class Gate:
    def __init__(self, version: PolicyVersion) -> None:
        self.policy = version.policy
        self._by_habit: defaultdict[object, list[Action]] = defaultdict(list)
        self._by_cap: defaultdict[str, list[Action]] = defaultdict(list)

    def admit(self, action: Action) -> None:
        self._keep(action, self._assess(action, action.created_at))
        self._by_habit[_habit(action)].append(action)
        if trust := action.trust:
            record, reset_at = asdict(trust.record), trust.reset_at.isoformat()
            action.trust_snapshot = {"track_record": record, "trust_reset_at": reset_at}

    def edit(self, action: Action, args: dict[str, object], now: datetime) -> bool:
        """False if the policy forbids the edit."""
        action.args = args
        assessment = self._assess(action, now)
        if assessment.tier == "deny":
            action.args = action.proposed_args
            return False
        self._keep(action, after_edit(assessment, action.assessment))
        return True

    def _keep(self, action: Action, assessment: Assessment) -> None:
        for name, value in assessment_fields(assessment).items():
            setattr(action, name, value)
        action.assessment = assessment
        for key in assessment.cap_keys:
            if action not in self._by_cap[key]:
                self._by_cap[key].append(action)

    def _assess(self, action: Action, now: datetime) -> Assessment:
        """A run here spends only once, so no session has spent anything before."""
        reading = evaluator.read(self.policy, action.call)
        spend = {
            exemption.cap_key: self._spent(
                exemption.cap_key, now - exemption.rule.cap.within, action
            )
            for exemption in reading.exemptions
            if exemption.cap_key and exemption.rule.cap
        }
        trust = action.trust
        if trust is None or not self.policy.autonomy.enabled:
            return evaluator.conclude(reading, Context(cap_spend=spend))
        habit = [] if trust.open_incidents else self._by_habit[_habit(action)]
        recent = [other for other in habit if other.created_at > trust.reset_at]
        approved = sorted((o for o in recent if o.approved_at), key=lambda o: o.approved_at or now)
        context = Context(
            autonomy=autonomy_of(self.policy, trust.record)[0],
            has_run_alone=any(o.tier == "auto" and o.basis in ("score", "trust") for o in recent),
            clean_approvals=len([*takewhile(lambda o: not o.was_edited, reversed(approved))]),
            has_approved_numbers=has_approved_numbers(
                reading.unscored_args, (o.args for o in approved)
            ),
            cap_spend=spend,
        )
        return evaluator.conclude(reading, context)

    def _spent(self, key: str, since: datetime, but: Action) -> Decimal:
        recent = (a for a in self._by_cap[key] if a.created_at > since)
        charged = (a for a in recent if key in a.assessment.cap_keys)
        return sum((a.cost for a in charged if a is not but and a.status not in REFUSED), Decimal())


def _habit(action: Action) -> object:
    return action.on_behalf_of, action.agent, action.tool
