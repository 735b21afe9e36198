"""Turn the advice on a tool into a change in the draft, which a person then publishes."""

import hashlib
from dataclasses import dataclass
from datetime import UTC
from decimal import ROUND_CEILING, Decimal
from typing import Any, cast

from django.db.models import Max, Q, QuerySet, Sum
from django.db.models.functions import TruncDate
from pydantic import ValidationError

from approvals.core import drafts
from approvals.core.errors import Conflict
from approvals.insights.calibration.counting import Stretch
from approvals.insights.calibration.counts import Selection
from approvals.insights.calibration.records import Record
from approvals.insights.calibration.report import Report
from approvals.insights.calibration.review_dimensions import BY_SCORE, DIMENSIONS
from approvals.insights.reassessing import reassess
from approvals.models import Action, Review, ReviewKind, User
from approvals.policy import evaluator
from approvals.policy.assessment import Context
from approvals.policy.conditions import Conditions
from approvals.policy.document import Policy
from approvals.policy.entries import Entries, document_of
from approvals.policy.rows import Rule
from approvals.policy.validation import InvalidPolicy, problems_in
from approvals.policy.vocabulary import STORED, plain_number
from approvals.values.changes import same
from approvals.values.secrets import HIDDEN
from approvals.values.text import one_line

TRIED_ON = 50
LONGEST_NAME = 150


@dataclass(frozen=True)
class Change:
    key: str  # of an entry in the policy
    value: Any
    words: str

    def applied_to(self, entries: Entries) -> Policy:
        return policy_of({**entries, self.key: self.value})


def policy_of(entries: Entries) -> Policy:
    try:
        return Policy.model_validate(document_of(entries), context=STORED)
    except ValidationError as error:
        raise _refusal(InvalidPolicy(problems_in(error))) from None


def add_to_draft(user: User, draft: drafts.Draft, change: Change) -> None:
    if change.key in draft.changes and not same(change.value, draft.entries[change.key]):
        raise Conflict(
            f"The draft already has another change to {change.key}, by "
            f"{draft.author_of(change.key)}. Publish or drop that one first."
        )
    try:
        drafts.edit(user, draft.entries, {change.key: change.value})
    except InvalidPolicy as invalid:
        raise _refusal(invalid) from None


def rule_key(purpose: str, agent: str, tool: str) -> str:
    name = f"{purpose}-{'.'.join(filter(None, [agent, tool]))}"
    if name != (short := one_line(name, LONGEST_NAME - 9)) or not name.isprintable():
        digest = hashlib.sha256(ascii(name).encode()).hexdigest()[:8]
        name = f"{''.join(filter(str.isprintable, short))}-{digest}"
    return f"rules.{name}"


def rule_for(
    purpose: str, agent: str, tool: str, words: str, also: str = "", **rule: Any
) -> Change:
    """A rule about one agent's tool. Either name may be empty. `also` is a further condition."""
    tests = filter(None, [Conditions(agent, tool).to_cel(), also])
    written = Rule(name=purpose, when=" && ".join(tests), **rule)
    # As a published policy stores it, so that the draft can tell when it is in force.
    value = written.model_dump(mode="json", exclude={"name"}, exclude_defaults=True)
    return Change(rule_key(purpose, agent, tool), value, words)


def _refusal(invalid: InvalidPolicy) -> Conflict:
    return Conflict(f"The draft cannot take this change. {invalid.problems[0].cause}")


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


def _latest(approved: QuerySet[Review]) -> list[Action]:
    # In two steps. With outdated statistics, PostgreSQL would join all these tables row by row.
    intact = approved.filter(run__pruned_at=None).order_by("-closed_at")
    ids = list(intact.values_list("action", flat=True)[:TRIED_ON])
    actions = Action.objects.filter(pk__in=ids).select_related("run", "account")
    return list(actions.defer("replay", "result", "run__input").order_by("-approved_at"))


def _exemption(selection: Selection, draft: drafts.Draft) -> Change:
    """It reaches no further than what has already passed, unedited or with no review."""
    money, currency = draft.active.policy.money, draft.active.policy.currency
    approved = _approved_unedited(selection).filter(action__cost_currency=currency)
    latest = _latest(approved)
    agent, tool = selection.agent, selection.tool
    words = f"{tool} runs alone for {agent}"
    limits: dict[str, Any] = {}
    largest = approved.aggregate(largest=Max("action__cost"))["largest"] or Decimal(0)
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
    selection: Selection, approved: QuerySet[Review], largest: Decimal, currency: str
) -> Decimal:
    """Calls that already run alone will be charged to the cap as well."""
    alone = Q(tier="auto", cost__lte=largest, cost_currency=currency)
    recent = Stretch(selection.start, only=selection.only).within(
        Action.objects.all(), "created_at"
    )
    reviewed = Q(pk__in=approved.values("action"))
    passed = Action.objects.filter(reviewed | Q(pk__in=recent.filter(alone)))
    days = passed.order_by().values(day=TruncDate("created_at", tzinfo=UTC))
    busiest = days.annotate(spent=Sum("cost")).aggregate(most=Max("spent"))["most"]
    return round(Decimal(busiest), 6).quantize(Decimal(1), ROUND_CEILING)


def _approved_unedited(selection: Selection) -> QuerySet[Review]:
    stretch = Stretch(selection.start, only=selection.only)
    reviews = stretch.within(Review.objects.filter(kind=ReviewKind.APPROVAL), "closed_at")
    sorted_by = reviews.alias(how=DIMENSIONS["outcome"], why=DIMENSIONS["held"])
    return cast(QuerySet[Review], sorted_by.filter(how="clean", why=BY_SCORE))
