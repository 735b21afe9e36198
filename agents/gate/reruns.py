"""A tool that paused part-way goes on only by starting again, and repeats what it did before."""

import inspect
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.db.models import Q

from agents.gate.journal import Journal
from approvals.models import Action, ActionStatus, Run
from approvals.policy.facts import Declaration
from approvals.services.actions import execution
from approvals.services.policies import active_policy

MOST_CODE = 6_000
# Tools that only run a sub-agent, which goes on from its own checkpoints.
_DELEGATING_MODULES = ("deepagents.middleware.subagents",)


def record_pause(action: Action, function: Callable[..., Any], **fields: Any) -> None:
    delegates = getattr(function, "__module__", "") in _DELEGATING_MODULES
    must_ask = not _may_restart(action, unless_declared=delegates)
    execution.record_pause(action, paused=must_ask, code=_source_of(function), **fields)


def must_wait(journal: Journal, run: Run, action: Action, declared: Declaration | None) -> bool:
    """For a person to let it start again, or for what it paused at."""
    if not (action.paused and action.status == ActionStatus.APPROVED):
        return False
    if execution.is_stopped(action):
        return action.status == ActionStatus.APPROVED
    if _may_restart(action, declared) and not action.reviews.open().exists():
        return False
    ids = [entry.id for entry in journal.inside(str(action.pk)) if entry.content is None]
    inner = list(run.actions.filter(pk__in=ids, status=ActionStatus.APPROVED))
    waiting = run.reviews.open().filter(Q(pk__in=ids) | Q(action__in=[*ids, action.pk]))
    is_held = any(execution.is_stopped(other) and other.held for other in inner)
    if not (is_held or waiting.exists()):
        # The innermost first, so that the outer ones start again only once.
        paused = (a for a in reversed(inner) if a.paused and not a.ended_at)
        execution.ask_to_rerun(run, next((a for a in paused if not _may_restart(a)), action))
    return True


def _may_restart(
    action: Action, declared: Declaration | None = None, *, unless_declared: bool = False
) -> bool:
    """`declared` is what the code says now, which a deploy may have changed."""
    call = replace(action.call, declared=declared) if declared else action.call
    resumable = active_policy().facts_for(call).resumable
    return action.idempotent or (unless_declared if resumable is None else resumable)


def _source_of(function: Callable[..., Any]) -> str:
    with suppress(OSError, TypeError):
        code = textwrap.dedent(inspect.getsource(function))
        return code if len(code) <= MOST_CODE else f"{code[:MOST_CODE]}\n…"
    return ""
