"""Turn the advice on a tool into a change in the draft."""

from datetime import UTC
from decimal import ROUND_CEILING, Decimal
from typing import Any

from django.db.models import Max, Q, QuerySet, Sum
from django.db.models.functions import TruncDate

from approvals.core import drafts
from approvals.core.errors import Conflict
from approvals.insights.calibration.changes import (
    Change,
    add_to_draft,
    reassess,
    rule_for,
    rule_key,
)
from approvals.insights.calibration.counting import Stretch
from approvals.insights.calibration.records import Record
from approvals.insights.calibration.report import Report
from approvals.insights.calibration.review_dimensions import BY_SCORE, DIMENSIONS
from approvals.insights.calibration.selection import Selection
from approvals.models import Action, Review, ReviewKind, User
from approvals.policy import evaluator
from approvals.policy.assessment import Context
from approvals.policy.document import Policy
from approvals.policy.vocabulary import plain_number
from approvals.values.secrets import HIDDEN

TRIED_ON = 50


def key_for(record: Record) -> str | None:
    """The entry that following this tool's advice would write, if it calls for any."""
    if record.advice.kind == "remove":
        return rule_key("deny", record.selection.agent, record.selection.tool)
    return exemption_key(record) if record.avoidable.total else None


def exemption_key(record: Record) -> str:
    return rule_key("auto", record.selection.agent, record.selection.tool)


def follow_advice(user: User, selection: Selection) -> Change:
    """The advice is worked out again, since the page that offered it may be old."""
    record, draft = Report(selection).overall, drafts.current_draft()
    agent, tool = selection.agent, selection.tool
    if not (agent and tool and key_for(record)):
        raise Conflict("The advice on this tool does not call for a change to the policy.")
    if record.advice.kind == "remove":
        change = rule_for("deny", agent, tool, f"{agent} may no longer call {tool}.", then="deny")
    else:
        change = _exemption(selection, draft)
    add_to_draft(user, draft, change)
    return change


def what_holds(selection: Selection, policy: Policy, *, is_exempt: bool) -> str:
    """Why none of the tool's latest clean approvals would run alone. Empty if some would.

    Where the exemption has yet to be added, only the policy's floors can stand in its way.
    """
    reasons = []
    for action in _latest(_approved_unedited(selection)):
        if is_exempt:
            found = reassess(policy, action, Context())
            causes = [] if found.tier == "auto" else list(found.reasons)
        else:
            causes = [floor.reason for floor in evaluator.read(policy, action.call).floors]
        if not causes:
            return ""
        reasons.append(action.run.secrets.blank(causes[0], HIDDEN))
    return next(iter(reasons), "")


def _latest(approved: QuerySet[Action]) -> list[Action]:
    intact = approved.filter(run__pruned_at=None).select_related("run", "account")
    return list(intact.defer("replay", "result", "run__input").order_by("-approved_at")[:TRIED_ON])


def _exemption(selection: Selection, draft: drafts.Draft) -> Change:
    """It reaches no further than what has already passed, unedited or with no review."""
    money, currency = draft.active.policy.money, draft.active.policy.currency
    approved = _approved_unedited(selection).filter(cost_currency=currency)
    latest = _latest(approved)
    agent, tool = selection.agent, selection.tool
    words = f"{tool} runs alone for {agent}"
    limits: dict[str, Any] = {}
    largest = approved.aggregate(largest=Max("cost"))["largest"] or Decimal(0)
    declarations = [draft.active.policy.declaration_for(action.call) for action in latest]
    if largest or any(declared and declared.cost for declared in declarations):
        total = _busiest_day(selection, approved, largest, currency)
        cap = {"per": "agent", "total": total, "within": "1d"}
        limits = {"also": f"cost <= {plain_number(largest)}", "cap": cap}
        words += (
            f", up to {money(largest)} a call and {money(total)} a day, which is the most that "
            "has passed so far. These limits stand in for the session's spend cap"
        )
    change = rule_for("auto", agent, tool, f"{words}.", then="auto", exempt=True, **limits)

    if why := what_holds(selection, change.applied_to(draft.entries), is_exempt=True):
        raise Conflict(f"A floor holds {tool}, and advice never lifts a floor. {why}.")
    return change


def _busiest_day(
    selection: Selection, approved: QuerySet[Action], largest: Decimal, currency: str
) -> Decimal:
    """Calls that already run alone will be charged to the cap as well."""
    alone = Q(tier="auto", cost__lte=largest, cost_currency=currency)
    recent = Stretch(selection.start, only=selection.only).within(
        Action.objects.all(), "created_at"
    )
    passed = Action.objects.filter(Q(pk__in=approved) | Q(pk__in=recent.filter(alone)))
    days = passed.order_by().values(day=TruncDate("created_at", tzinfo=UTC))
    busiest = days.annotate(spent=Sum("cost")).aggregate(most=Max("spent"))["most"]
    return round(Decimal(busiest), 6).quantize(Decimal(1), ROUND_CEILING)


def _approved_unedited(selection: Selection) -> QuerySet[Action]:
    stretch = Stretch(selection.start, only=selection.only)
    reviews = stretch.within(Review.objects.filter(kind=ReviewKind.APPROVAL), "closed_at")
    faceted = reviews.alias(how=DIMENSIONS["outcome"], why=DIMENSIONS["held"])
    return Action.objects.filter(pk__in=faceted.filter(how="clean", why=BY_SCORE).values("action"))
