"""Combine two assessments of one action. What it requires of people only ever grows."""

from dataclasses import replace

from approvals.policy.assessment import Approvers, Assessment
from approvals.policy.vocabulary import highest, rank


def at_least(assessment: Assessment, other: Assessment) -> Assessment:
    """The first one's facts and reasons, with the higher tier and the demands of both."""
    is_raised = rank(other.tier) > rank(assessment.tier)
    return replace(
        assessment,
        tier=highest(assessment.tier, other.tier),
        basis=other.basis if is_raised else assessment.basis,
        cap_keys=other.cap_keys if is_raised else assessment.cap_keys,
        rules=tuple(dict.fromkeys(assessment.rules + other.rules)),
        approvers=most_per_group([*assessment.approvers, *other.approvers]),
        independent=assessment.independent or other.independent,
        confirm=assessment.confirm or other.confirm,
        floored=assessment.floored or other.floored,
    )


def stricter(first: Assessment, second: Assessment) -> Assessment:
    """Of one call under two policies: as `at_least`, with the reasons of both."""
    lead, other = sorted((first, second), key=lambda assessment: -rank(assessment.tier))
    reasons = tuple(dict.fromkeys(lead.reasons + other.reasons))
    return replace(at_least(first, second), reasons=reasons, score=max(first.score, second.score))


def asks_more(assessment: Assessment, than: Assessment) -> bool:
    """Whether it needs anything of people that the other does not."""
    both = at_least(than, assessment)
    if both.tier == "auto":
        return False
    return _demands(both) != _demands(than)


def after_edit(edited: Assessment, before: Assessment) -> Assessment:
    """An edit never lowers what a review requires: $1,450 edited to $950 still needs its two."""
    edited = edited.reviewed("A person edited it")
    if not asks_more(before, than=edited):
        return edited
    needs = [f"a {before.tier} review", *map(str, before.approvers)]
    reason = f"Before the edit it needed {' and '.join(needs)}, and an edit never lowers that"
    # An exemption that the edit brings in spares nothing, so its reason is dropped.
    kept = (r for r in edited.reasons if not r.startswith(("Exempt under", "Only a quick")))
    return replace(at_least(edited, before), reasons=(reason, *kept))


def most_per_group(demands: list[Approvers]) -> tuple[Approvers, ...]:
    by_count = sorted(demands, key=lambda demand: demand.count)
    return tuple({(demand.group or "").casefold(): demand for demand in by_count}.values())


def _demands(assessment: Assessment) -> tuple[object, ...]:
    approvers = {(demand.count, (demand.group or "").casefold()) for demand in assessment.approvers}
    return assessment.tier, approvers, assessment.independent, assessment.confirm
