"""Remove what a run's agent and people wrote, and keep what is counted: who, when, how much."""

import json
from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet

from approvals.models import (
    Action,
    Decision,
    Delivery,
    Incident,
    Note,
    Rating,
    Recording,
    Review,
    ReviewKind,
    Run,
    SavedReason,
    Step,
    Subject,
    Verdict,
)
from approvals.values.changes import same
from approvals.values.masking import Secrets

REMOVED = "(removed)"
EDITED = "(edited, then removed)"


def erase(runs: Sequence[Run]) -> None:
    """Call with the runs locked."""
    _erase_runs(runs)
    _erase_actions(Action.objects.filter(run__in=runs))
    _erase_reviews(Review.objects.filter(run__in=runs))
    _erase_decisions(Decision.objects.filter(review__run__in=runs))
    _blank(Note.objects.filter(review__run__in=runs), "text")
    _blank(Incident.objects.filter(run__in=runs), "what_happened", "fix")
    Recording.objects.filter(run__in=runs).delete()
    Step.objects.filter(run__in=runs).delete()
    Subject.objects.filter(action__run__in=runs).delete()
    Delivery.objects.filter(event__run__in=runs).delete()


def _erase_runs(runs: Sequence[Run]) -> None:
    rows = Run.objects.filter(pk__in=[run.pk for run in runs])
    rows.update(input=None, options={}, title="", traceback="")
    Rating.objects.filter(run__in=rows).update(comment="")
    _blank(rows, "error")
    for run in (run for run in runs if run.secrets.values):
        run.update(secrets=_still_needed(run))


def _still_needed(run: Run) -> Secrets:
    """An audit event cannot be erased, so a secret that one quotes must stay, to be masked."""
    quoted = json.dumps(list(run.events.values_list("data", flat=True)))

    def is_quoted(value: str) -> bool:
        spellings = Secrets(values=frozenset([value])).spellings
        return any(json.dumps(spelled)[1:-1] in quoted for spelled in spellings)

    return Secrets(run.secrets.names, frozenset(filter(is_quoted, run.secrets.values)))


def _erase_actions(actions: QuerySet[Action]) -> None:
    actions.update(secrets=Secrets(), replay=None, learned_reasons=None, identity=None, code="")
    _blank(actions, "reason")
    _blank_json(actions, "result")
    for action in actions.only("proposed_args", "args", "assessed").iterator(100):
        proposed, args = _emptied(action.proposed_args, action.args)
        unknown = dict.fromkeys(action.assessed["unknown_facts"], REMOVED)
        action.update(
            proposed_args=proposed,
            args=args,
            # A rule that failed quotes the value that it failed on.
            assessed=action.assessed | {"reasons": [REMOVED], "unknown_facts": unknown},
        )


def _erase_reviews(reviews: QuerySet[Review]) -> None:
    reviews.update(keywords="", problem="", reasons=[REMOVED], buttons={}, schema=None)
    reviews.update(choices=None, subgraph_state=None, state_edit=None, state_on_verdict=None)
    reviews.update(identity=None, code="", expected=None, pending=None)
    for review in reviews.filter(earlier__isnull=False).only("earlier"):
        review.update(earlier=review.earlier | {"same": None})  # its paths may quote arguments
    _blank(reviews, "prompt")
    _blank(_in_own_words(reviews), "reason")
    _blank_json(reviews, "payload", "answer")
    for kind in ReviewKind:  # the title of one with an action is only its tool and cost
        reviews.filter(kind=kind, action=None).update(title=f"{kind.label} {REMOVED}")


def _erase_decisions(decisions: QuerySet[Decision]) -> None:
    _blank(_in_own_words(decisions), "reason")
    _blank_json(decisions, "answer")
    for edit in decisions.filter(verdict=Verdict.EDIT).only("before", "after").iterator(100):
        for part in ("args", "state"):
            edit.before[part], edit.after[part] = _emptied(edit.before[part], edit.after[part])
        edit.save(update_fields=["before", "after"])


def _emptied(old: dict[str, Any] | None, new: dict[str, Any] | None) -> tuple[Any, Any]:
    """The names stay, and so does which values differ: trust asks whether there was an edit."""
    old, new = old or {}, new or {}
    kept = {name for name in old.keys() & new.keys() if same(old[name], new[name])}
    return dict.fromkeys(old, REMOVED), {name: REMOVED if name in kept else EDITED for name in new}


def _in_own_words(rows: QuerySet[Any]) -> QuerySet[Any]:
    """A saved reason says nothing about a person, and calibration counts it."""
    return rows.exclude(reason__in=SavedReason.objects.values("text"))


def _blank(rows: QuerySet[Any], *fields: str) -> None:
    for field in fields:
        rows.exclude(**{field: ""}).update(**{field: REMOVED})


def _blank_json(rows: QuerySet[Any], *fields: str) -> None:
    for field in fields:
        rows.filter(**{f"{field}__isnull": False}).update(**{field: REMOVED})
