"""A tool that paused part-way goes on only by starting again, and repeats what it did before."""

import inspect
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.db.models import Q

from agents.runtime.gate.journal import Journal
from approvals.core.actions import execution
from approvals.core.locks import LockedRun
from approvals.core.policies import active_policy
from approvals.models import Action, ActionStatus
from approvals.policy.facts import Declaration

MOST_CODE = 6_000
# Tools that only run a sub-agent, which goes on from its own checkpoints.
_DELEGATING_MODULES = ("deepagents.middleware.subagents",)


def must_ask(action: Action, function: Callable[..., Any]) -> bool:
    delegates = getattr(function, "__module__", "") in _DELEGATING_MODULES
    return not _may_restart(action, unless_declared=delegates)


def must_wait(
    journal: Journal, run: LockedRun, action: Action, declared: Declaration | None
) -> bool:
    """Whether a tool that paused part-way may not start again yet.

    It waits for its own question to be settled, and then for a person to allow the restart.
    """
    if not (action.paused and action.status == ActionStatus.APPROVED):
        return False
    if execution.is_stopped(run, action):
        return action.status == ActionStatus.APPROVED
    if _may_restart(action, declared) and not action.reviews.open().exists():
        return False
    ids = [entry.id for entry in journal.inside(str(action.pk)) if entry.content is None]
    inner = list(run.actions.filter(pk__in=ids, status=ActionStatus.APPROVED))
    waiting = run.reviews.open().filter(Q(pk__in=ids) | Q(action__in=[*ids, action.pk]))
    is_held = any(execution.is_stopped(run, other) and other.held for other in inner)
    pending = run.actions.filter(pk__in=ids, status=ActionStatus.PENDING)  # some have no review yet
    if not (is_held or waiting.exists() or pending.exists()):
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


def source_of(function: Callable[..., Any]) -> str:
    with suppress(OSError, TypeError):
        code = textwrap.dedent(inspect.getsource(function))
        return code if len(code) <= MOST_CODE else f"{code[:MOST_CODE]}\n…"
    return ""
