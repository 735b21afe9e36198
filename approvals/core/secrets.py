"""Store a conversation's secrets once, and keep them out of all its other rows.

Whatever an agent or a person writes goes through `conceal` before it is cut short or stored.
A value may turn out to be a secret only later, as when a customer types a PIN and a tool is then
called with it. The earlier rows are then rewritten.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar
from uuid import UUID

from django.db import connection, transaction
from django.db.models import F, Model

from approvals.core.actions.subjects import index_subjects
from approvals.core.locks import locked_run
from approvals.core.log_context import keep_out_of_logs
from approvals.core.reviews.descriptions import gist_for, keywords_of, title_of
from approvals.core.runs.steps import state_at
from approvals.models import (
    Action,
    Decision,
    Delivery,
    EditedField,
    EventText,
    Incident,
    Note,
    Opinion,
    Rating,
    Review,
    Run,
    RunStatus,
    Secret,
    Step,
    TallyProgress,
)
from approvals.values.conversation import opening_line
from approvals.values.secrets import Entry, Secrets
from approvals.values.stored_rows import hide_in_row, hide_in_steps

T = TypeVar("T")
SESSION_REMEMBERED = 1_000  # actions
# For each model, the lookup that leads to its run, and the paths (see `hide_in_row`) at which it
# holds what agents and people wrote.
CONTENT: dict[type[Model], tuple[str, str]] = {
    Run: ("", "input title error traceback"),
    Action: (
        "run__",
        "proposed_args args result reason code learned_reasons assessed.reasons "
        "assessed.unknown_facts.*",
    ),
    Review: (
        "run__",
        "prompt payload choices buttons.* schema.* expected.* code pending reasons earlier.same.* "
        "subgraph_state state_edit answer reason problem",
    ),
    Opinion: (
        "action__run__",
        "why subgraph_state admission.doubt admission.request.prompt admission.request.payload "
        "admission.request.schema.* admission.request.earlier.same.*",
    ),
    Decision: ("review__run__", "reason answer before.args before.state after.args after.state"),
    EditedField: ("review__run__", "name"),
    Note: ("review__run__", "text"),
    Rating: ("run__", "comment"),
    Incident: ("run__", "what_happened fix"),
    EventText: ("event__run__", "values.*"),
    Delivery: (
        "event__run__",
        " ".join(
            f"payload.data.{key}"
            for key in ("title", "args", "reasons", "reason", "answer", "error")
        ),
    ),
}


def conceal(run: Run, value: T, names: Iterable[str] = (), **how: Any) -> T:
    """The value with references in place of secrets. A new secret is stored at once.

    `how` is as for `Secrets.hide`. No lock is needed, so conceal a large value before taking one.
    """
    return conceal_by(run, lambda secrets: secrets.hide(value, names, **how))  # type: ignore[no-any-return]


def conceal_by(run: Run, hide: Callable[[Secrets], T]) -> T:
    """As `conceal`, for a value that needs more than `Secrets.hide`."""
    while True:
        hidden = hide(secrets := run.secrets.copy())
        if store(run, secrets):
            return hidden


def store(run: Run, secrets: Secrets) -> bool:
    """Store the new ones. False if another writer has taken their numbers, so hide again."""
    if not (new := secrets.entries[secrets.stored :]):
        return True
    has_rows = not run._state.adding or Run.objects.filter(thread=run.thread).exists()
    with transaction.atomic() if run._state.adding else locked_run(run.pk):
        if has_rows and (count := _lock_conversation(run.thread)) != secrets.stored:
            run.secret_count = count
            return False
        rows = [
            Secret(
                thread=run.thread,
                number=number,
                entry=entry,
                is_new=has_rows and entry.role != "spelling",
            )
            for number, entry in enumerate(new, secrets.stored + 1)
        ]
        Secret.objects.bulk_create(rows, batch_size=500)
        secrets.stored = len(secrets.entries)
        Run.objects.filter(thread=run.thread).update(secret_count=secrets.stored)
    run.secrets = secrets
    keep_out_of_logs(run)
    if any(row.is_new for row in rows):
        _rewrite(run)
    return True


def of_session(session: str) -> Secrets:
    """To look for, and not to reveal. An agent elsewhere has a conversation for each action."""
    latest = Action.objects.filter(session=session).order_by("-created_at").values("run")
    runs = Run.objects.filter(pk__in=latest[:SESSION_REMEMBERED], secret_count__gt=0)
    stored = Secret.objects.filter(thread__in=runs.values("thread")).values_list("entry", flat=True)
    return Secrets(Entry(*entry) for entry in stored)


def finish_rewriting() -> None:
    """Rewrite again where secrets are new, once their run has stopped. The sweep calls this.

    A worker may have died before it rewrote, or have stored the value just as someone typed it.
    """
    new = Secret.objects.filter(is_new=True).order_by().values("thread")
    running = Run.objects.filter(thread__in=new, status=RunStatus.RUNNING).values("thread")
    numbers = dict(
        new.exclude(thread__in=running).order_by("number").values_list("thread", "number")
    )
    for thread in numbers:
        _rewrite(Run.objects.filter(thread=thread)[0])
    if numbers and _empty_sqlite_log():
        for thread, last in numbers.items():
            Secret.objects.filter(thread=thread, number__lte=last).update(is_new=False)


def _lock_conversation(thread: UUID) -> int:
    runs = Run.objects.filter(thread=thread).order_by("created_at").select_for_update(no_key=True)
    return max(runs.values_list("secret_count", flat=True))


def _rewrite(run: Run) -> None:
    """Most secrets are in no earlier row, and finding that out takes no lock."""
    if not any(_changed_rows(run.thread, run.secrets.copy())):
        return
    with transaction.atomic():
        run.secret_count = _lock_conversation(run.thread)
        changed = list(_changed_rows(run.thread, secrets := run.secrets.copy()))
        for row, fields in changed:
            row.save(update_fields=fields)
        _derive_again(run.thread, [row for row, _ in changed])
        store(run, secrets)  # it may have met a secret in a new spelling


def _changed_rows(thread: UUID, secrets: Secrets) -> Iterator[tuple[Model, list[str]]]:
    for model, (to_run, paths) in CONTENT.items():
        columns = {path.partition(".")[0] for path in paths.split()}
        for row in model._default_manager.filter(**{f"{to_run}thread": thread}).only(*columns):
            if fields := hide_in_row(row, paths, secrets, has_references=True):
                yield row, fields
    steps = Step.objects.filter(run__thread=thread).order_by("run__created_at", "run", "number")
    steps = steps.annotate(continues=F("run__continues"))
    yield from ((step, ["patch"]) for step in hide_in_steps(steps, secrets, has_references=True))


def _derive_again(thread: UUID, changed: list[Model]) -> None:
    """Make titles, gists, keywords and subjects anew: a cut or hashed secret cannot be found."""
    for run in Run.objects.filter(thread=thread):
        if run.title.endswith("…"):
            run.update(title=opening_line(run.input or state_at(run, 0)))
    for review in Review.objects.filter(run__thread=thread).select_related("run", "action"):
        review.title, review.gist = title_of(review), gist_for(review)
        review.update(title=review.title, gist=review.gist, keywords=keywords_of(review))
        if review.closed_at and review in changed:
            TallyProgress.forget_since(review.closed_at)  # it counts the reasons for rejections
    for action in (row for row in changed if isinstance(row, Action)):
        index_subjects(action, replacing=True)


def _empty_sqlite_log() -> bool:
    """Drop the old rows from SQLite's write-ahead log. False while a reader needs them."""
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return True
    with connection.cursor() as cursor:
        (usual,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute("PRAGMA busy_timeout = 100")  # writers wait for as long as this does
        try:
            return not cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual}")
