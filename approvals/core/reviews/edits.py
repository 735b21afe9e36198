"""An edit makes a new version of a review, which is assessed again."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any

from approvals import audit
from approvals.core.actions.assessing import assess_action, store_assessment, without_secrets
from approvals.core.actions.subjects import index_subjects
from approvals.core.errors import Invalid
from approvals.core.locks import LockedReview
from approvals.core.policies import active_version
from approvals.core.reviews.lifecycle import demand_approvers, describe
from approvals.core.reviews.state_edits import checked_state_edit
from approvals.core.reviews.typed_values import check_storable, with_references
from approvals.core.runs.steps import state_at
from approvals.models import (
    Action,
    Decision,
    EditedField,
    Quorum,
    Review,
    ReviewKind,
    User,
    Verdict,
)
from approvals.policy.assessment import Assessment
from approvals.policy.cel.syntax import arguments_read
from approvals.policy.demands import after_edit, stricter
from approvals.policy.facts import as_cost
from approvals.policy.vocabulary import rank
from approvals.values.changes import changes, place, same
from approvals.values.money import Money, decimals_of
from approvals.values.schemas import schema_errors
from approvals.values.text import counted, one_line


@dataclass(frozen=True)
class Edit:
    args: Any
    state: dict[str, Any] | None
    assessment: Assessment | None  # set if an action's arguments changed

    def raises_tier_of(self, review: Review) -> bool:
        return self.assessment is not None and rank(self.assessment.tier) > rank(review.tier)


def plan_edit(review: Review, args: Any, state: dict[str, Any] | None) -> Edit | None:
    """Check an edit and work out its effect, storing nothing. None if it makes no difference."""
    new_args = review.args if args is None else _checked_args(review, args)
    new_state = review.state_edit if state is None else checked_state_edit(review, state)
    if same(new_args, review.args):
        return None if same(new_state, review.state_edit) else Edit(review.args, new_state, None)
    if "edit" not in review.verdicts:
        raise Invalid({"args": "The agent does not allow edits here."})
    return Edit(new_args, new_state, _reassess(review.action, new_args) if review.action else None)


def apply_edit(review: LockedReview, edit: Edit, user: User, reason: str) -> None:
    current = state_at(review.run) if edit.state or review.state_edit else {}
    keys = [*{**(review.state_edit or {}), **(edit.state or {})}]
    unedited = {key: current[key] for key in keys if key in current}
    before = {"args": review.args, "state": unedited | (review.state_edit or {})}
    after = {"args": edit.args, "state": unedited | (edit.state or {})}
    Decision.objects.create(
        review=review,
        version=review.version,
        user=user,
        verdict=Verdict.EDIT,
        reason=reason,
        before=before,
        after=after,
    )
    review.version += 1
    review.state_edit = edit.state
    needs_others = False
    if review.kind == ReviewKind.OUTPUT:
        review.answer = edit.args["text"]
    elif review.action and edit.assessment:
        _rewrite(review.action, edit.args, edit.assessment)
        needs_others = demand_approvers_anew(review)
    describe(review)
    review.save()
    EditedField.objects.bulk_create(edited_fields(review, before, after), ignore_conflicts=True)
    places = [change.place for change in changes(before, after)]
    cost = audit.cost_of(review.action) if review.action else {}
    audit.record(
        "review.edited",
        review,
        user,
        version=review.version,
        free_text={"changed": places[:50]},
        **cost,
    )
    if needs_others:
        audit.record("review.rerouted", review, user, version=review.version)


def demand_approvers_anew(review: Review) -> bool:
    """True if a group is now needed that was not before."""

    def groups() -> set[int | None]:
        return set(Quorum.objects.filter(review=review).values_list("group", flat=True))

    before = groups()
    review.quorums.all().delete()
    demand_approvers(review)
    if added := groups() - before - {None}:
        review.escalated_to = None  # or escalating first would be a way round the new group
    return bool(added)


def edited_fields(review: Review, before: Any, after: Any) -> list[EditedField]:
    """Whole arguments and state keys: `items`, not `items[3].price`."""
    paths = {change.path[:2] for change in changes(before, after)}
    names = {one_line(place(path).removeprefix("args."), 150) for path in paths}
    return [EditedField(review=review, name=name) for name in sorted(names)]


def _checked_args(review: Review, args: Any) -> Any:
    if "edit" not in review.rules.verdicts:
        raise Invalid({"args": "This review has no arguments to edit."})
    args = with_references(review, "args", args, review.args, review.schema or {})
    real, before, schema = review.run.reveal([args, review.args, review.schema or {}])
    if not same(args, review.args) and (errors := schema_errors(schema, real, "args")):
        raise Invalid(review.run.secrets.blank(errors))
    if not review.run.elsewhere:
        check_storable(real, "args", unless_in=before)
    return args


def _reassess(action: Action, args: dict[str, Any]) -> Assessment:
    edited = copy(action)
    edited.args, edited.second_opinion = args, None
    assessment = assess_action(edited, action.policy_version)
    if (active := active_version()) != action.policy_version:
        # Under both versions, or a small edit would let a later policy release the action.
        assessment = stricter(assess_action(edited, active), assessment)
    assessment = without_secrets(assessment, action.run)
    if assessment.tier == "deny":
        raise Invalid({"args": f"{assessment.reasons[0]} with these arguments."})
    for fact in assessment.unknown_facts.keys() - action.assessment.unknown_facts.keys():
        raise Invalid({"args": f"{assessment.unknown_facts[fact]}."})
    _check_smallest_unit(action, edited, assessment)
    return after_edit(assessment, action.assessment)


def _check_smallest_unit(action: Action, edited: Action, assessment: Assessment) -> None:
    """$180.999 is a slip, unless the agent itself deals in fractions of a cent."""
    facts, before = assessment.facts, action.money
    if not (facts.amount and facts.currency) or (before and before != before.rounded()):
        return
    if (money := Money(facts.amount, facts.currency)) == money.rounded():
        return
    source = action.policy_version.policy.facts_for(edited.call).expressions.get("cost", "")
    for name in arguments_read(source):
        with suppress(ValueError):
            if as_cost(edited.args.get(name)) == facts.amount:
                places = counted(decimals_of(facts.currency), "decimal place")
                raise Invalid({f"args.{name}": f"An amount in {facts.currency} has {places}."})


def _rewrite(action: Action, args: dict[str, Any], assessment: Assessment) -> None:
    action.update(args=args, second_opinion=None)
    if opinion := getattr(action, "opinion", None):
        opinion.is_void = True
        opinion.save(update_fields=["is_void"])
    store_assessment(action, assessment)
    index_subjects(action, replacing=True)
