"""Read a rule back to the admin who is writing it: in words, and on the latest real calls."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from approvals.admin.policy.rule_form import RuleForm
from approvals.core import catalog, policies
from approvals.models import Action, ActionStatus
from approvals.policy import evaluator
from approvals.policy.cel.evaluation import matches, may_match
from approvals.policy.cel.syntax import ExpressionError
from approvals.policy.document import Policy
from approvals.policy.entries import document_of, locate
from approvals.policy.validation import InvalidPolicy, Problem, parse_policy
from approvals.policy.wording import sentence_of
from approvals.values.text import one_line

CALLS_TRIED, CALLS_LISTED = 200, 5


@dataclass
class Reading:
    sentence: str
    warnings: list[str]  # on its condition
    other_warnings: list[str]
    tried: int = 0
    matched: int = 0
    unclear: int = 0
    examples: list[tuple[Action, str]] = field(default_factory=list)


def reading_of(form: RuleForm) -> Reading | None:
    """None until the form has a whole condition."""
    row = form.row or form.advised
    if form.is_bound:
        is_whole = "when" not in form.errors and "when" in form.cleaned_data
        is_unfinished = form.builder and form.builder.has_errors and not form.is_typed
        given = form.new_row() if is_whole and not is_unfinished else {}
        row = {part: value for part, value in given.items() if value is not None}
    if not row:
        return None
    found = _warnings(form, row)
    reading = Reading(
        sentence_of(row, form.site_currency),
        [warning.cause for warning in found if warning.path[-1] == "when"],
        [warning.cause for warning in found if warning.path[-1] != "when"],
    )
    _try_on_latest_calls(reading, row["when"], form.policy)
    return reading


def _warnings(form: RuleForm, row: dict[str, Any]) -> list[Problem]:
    """The rule goes last, so that an overlap is reported on it."""
    key = "rules.this rule"
    others = {k: v for k, v in form.draft.entries.items() if k != form.entry}
    for tried in (row, {"when": row["when"], "then": "full"}):
        entries = others | {key: tried}
        with suppress(InvalidPolicy):
            found = policies.warnings_for(parse_policy(document_of(entries)))
            return [w for w in found if locate(w.path, entries)[0] == key]
    return []


def _shown(action: Action) -> float | None:
    """Its second opinion, but not while a person has yet to judge it, who may be this admin."""
    opinion = getattr(action, "opinion", None)
    return opinion.p_wrong if opinion and action.status != ActionStatus.PENDING else None


def _try_on_latest_calls(reading: Reading, source: str, policy: Policy) -> None:
    tools = [name for name in catalog.tool_names() if may_match(source, {"tool": name})]
    latest = Action.objects.filter(tool__in=tools, run__pruned_at=None).order_by("-created_at")
    latest = latest.select_related("run", "account", "opinion")
    latest = latest.defer("replay", "result", "args", "run__input")
    for action in latest[:CALLS_TRIED]:
        # With references, or trying one value after another would spell a secret out.
        action.args = action.proposed_args
        call = replace(action.call, args=action.args, account="")
        variables = evaluator.read(policy, replace(call, second_opinion=_shown(action))).variables
        reading.tried += 1
        try:
            if not matches(source, variables):
                continue
        except ExpressionError:
            reading.unclear += 1
            continue
        reading.matched += 1
        if len(reading.examples) < CALLS_LISTED:
            shown = ", ".join(f"{name}: {one_line(v, 40)}" for name, v in action.args.items())
            reading.examples.append((action, one_line(shown, 160)))
