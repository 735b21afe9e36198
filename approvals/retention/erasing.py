"""Remove what a run's agent and people wrote, and keep what is counted: who, when, how much."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from approvals.core.reviews.descriptions import gist_for
from approvals.models import (
    Action,
    Analysis,
    AnalysisKind,
    AttachedThread,
    AuditEvent,
    Decision,
    Delivery,
    EventText,
    GatewayCall,
    Incident,
    Note,
    Opinion,
    Rating,
    Recording,
    Review,
    ReviewKind,
    Run,
    SavedReason,
    Secret,
    Step,
    StreamBatch,
    Subject,
    Verdict,
)
from approvals.models.audit import MAY_QUOTE_SECRETS
from approvals.values.changes import same
from approvals.values.secrets import Secrets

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
    EventText.objects.filter(event__run__in=runs).delete()
    GatewayCall.objects.filter(action__run__in=runs).delete()
    Recording.objects.filter(run__in=runs).delete()
    Step.objects.filter(run__in=runs).delete()
    StreamBatch.objects.filter(run__in=runs).delete()
    Subject.objects.filter(action__run__in=runs).delete()
    Delivery.objects.filter(event__run__in=runs).delete()
    if runs:  # its report quotes reasons, and is made again when it is next wanted
        Analysis.objects.filter(kind=AnalysisKind.BACKTEST).delete()


def _erase_runs(runs: Sequence[Run]) -> None:
    rows = Run.objects.filter(pk__in=[run.pk for run in runs])
    rows.update(input=None, options={}, title="", traceback="")
    AttachedThread.objects.filter(pk__in=rows.values("thread")).update(problem="")
    Rating.objects.filter(run__in=rows).update(comment="")
    _blank(rows, "error")
    for run in {run.thread: run for run in runs if run.secret_count}.values():
        _erase_secrets(run.thread, run.secrets)


def _erase_secrets(thread: UUID, secrets: Secrets) -> None:
    """One that a sealed event quotes, as those of release 0.1 can, must stay to be masked."""
    events = AuditEvent.objects.filter(run__thread=thread, kind__in=MAY_QUOTE_SECRETS)
    sealed = list(events.values_list("data", flat=True))
    suspects = secrets.entries if secrets.blank(sealed) != sealed else []
    kept = [entry for entry in suspects if Secrets([entry]).blank(sealed) != sealed]
    Secret.objects.filter(thread=thread).delete()
    Secret.objects.bulk_create(
        Secret(thread=thread, number=number, entry=entry, is_new=False)
        for number, entry in enumerate(kept, 1)
    )
    Run.objects.filter(thread=thread).update(secret_count=len(kept))


def _erase_actions(actions: QuerySet[Action]) -> None:
    actions.update(replay=None, learned_reasons=None, identity=None, code="")
    opinions = Opinion.objects.filter(action__in=actions)
    opinions.update(sources=[], admission=None, subgraph_state=None)
    _blank(opinions, "why")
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
    reviews.filter(action=None).update(gist=None)
    for review in reviews.exclude(action=None).select_related("action").only("action__args"):
        review.update(gist=gist_for(review))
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
