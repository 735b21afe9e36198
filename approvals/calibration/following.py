"""Turn the advice on a tool into a change in the draft."""

from datetime import UTC
from decimal import ROUND_CEILING, Decimal
from typing import Any

from django.db.models import Max, Q, QuerySet, Sum
from django.db.models.functions import TruncDate

from approvals.calibration.changes import Change, add_to_draft, reassess, rule_for, rule_key
from approvals.calibration.records import Record
from approvals.calibration.report import Report
from approvals.calibration.selection import Selection
from approvals.models import Action, Review, ReviewKind, User
from approvals.policy.assessment import Context
from approvals.policy.vocabulary import plain_number
from approvals.services import drafts
from approvals.services.counting import Stretch
from approvals.services.errors import Conflict
from approvals.services.facets import BY_SCORE, FACETS
from approvals.values.text import dollars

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


def _exemption(selection: Selection, draft: drafts.Draft) -> Change:
    """It reaches no further than what has already passed, unedited or with no review."""
    approved = _approved_unedited(selection)
    intact = approved.filter(run__pruned_at=None).defer("replay", "result")
    latest = list(intact.order_by("-approved_at")[:TRIED_ON])
    agent, tool = selection.agent, selection.tool
    words = f"{tool} runs alone for {agent}"
    limits: dict[str, Any] = {}
    largest = approved.aggregate(largest=Max("cost"))["largest"] or Decimal(0)
    declarations = [draft.active.policy.declaration_for(action.call) for action in latest]
    if largest or any(declared and declared.cost for declared in declarations):
        total = _busiest_day(selection, approved, largest)
        cap = {"per": "agent", "total": total, "within": "1d"}
        limits = {"also": f"cost <= {plain_number(largest)}", "cap": cap}
        words += (
            f", up to {dollars(largest)} a call and {dollars(total)} a day, which is the most that "
            "has passed so far. These limits stand in for the session's spend cap"
        )
    change = rule_for("auto", agent, tool, f"{words}.", then="auto", exempt=True, **limits)

    policy = change.applied_to(draft.entries)
    results = [reassess(policy, action, Context()) for action in latest]
    if results and not any(result.tier == "auto" for result in results):
        why = latest[0].secrets.mask(results[0].reasons[0])
        raise Conflict(f"A floor holds {tool}, and advice never lifts a floor. {why}.")
    return change


def _busiest_day(selection: Selection, approved: QuerySet[Action], largest: Decimal) -> Decimal:
    """Calls that run alone on trust or their score will be charged to the cap as well."""
    alone = Q(tier="auto", cost__lte=largest) & ~Q(basis="exemption")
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
    faceted = reviews.alias(how=FACETS["outcome"], why=FACETS["held"])
    return Action.objects.filter(pk__in=faceted.filter(how="clean", why=BY_SCORE).values("action"))
