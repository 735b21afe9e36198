"""Start a run with the context and the `configurable` that its caller sent."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

from django.db import transaction

from agents.loading.manifest import AgentEntry
from agents.loading.run_options import RunOptions, is_reserved
from agents.runtime.setup.run_user import is_anothers_identity, user_of
from approvals.core.errors import Forbidden, Invalid
from approvals.core.policies import active_policy, secret_names
from approvals.core.runs import control
from approvals.core.secrets import conceal
from approvals.core.visibility import why_not_use
from approvals.models import Run, Thread, User
from approvals.sql import writes
from approvals.values.changes import place
from approvals.values.secrets import CREDENTIAL_NAME

Values = dict[str, Any]

# Whoever starts a run on a page is taken to its own page, which shows the reply as it is written.
FROM_A_PAGE = RunOptions(stream=["messages"], stream_subgraphs=True)


def check_may_start(entry: AgentEntry, input: Any, user: User) -> None:
    """In this order, or the input's errors would describe another team's workflow."""
    if entry.workflow and (refusal := why_not_use(user, entry.name, active_policy())):
        raise Forbidden(refusal)
    entry.check_input(input)


def start_run(
    agent: str,
    input: Any,
    user: User,
    *,
    on_behalf_of: str = "",
    thread: UUID | Thread | None = None,
    context: Values | None = None,
    configurable: Values | None = None,
    options: RunOptions | None = None,
) -> Run:
    """A follow-up keeps the context that this account last sent for the same person."""
    _refuse_reserved_keys(context, configurable)
    _refuse_anothers_user(user, {"input": input, "context": context, "config": configurable})
    start = partial(
        control.start_run,
        on_behalf_of=on_behalf_of,
        thread=thread,
        options=options.to_json() if options else None,
    )
    if not (thread or context is not None or configurable):
        return start(agent, input, user)
    with writes.joined():
        run = start(agent, input, user)
        same_user = {"started_by": user, "on_behalf_of": run.on_behalf_of}
        last = _last_options(run, **same_user) if run.continues else RunOptions()
        _store(
            run,
            last.context if context is None else context,
            last.configurable if configurable is None else configurable,
        )
        if options and options.metadata:
            conceal(run, options.metadata, _secret_names(options.metadata, agent))
    return run


@transaction.atomic
def follow_up(earlier: Run, input: Any, user: User) -> Run:
    """A person writes in a conversation. It keeps its settings, and they act as themselves."""
    run = control.start_run(
        earlier.agent,
        input,
        user,
        on_behalf_of=user.username,
        thread=earlier.thread,
        options=replace(FROM_A_PAGE, workflow=RunOptions.of(earlier).workflow).to_json(),
    )
    last = Run.objects.filter(thread=run.thread).exclude(pk=run.pk).latest("created_at")
    options, identity = RunOptions.of(last), user_of(run).identity
    context, configurable = options.context, options.configurable
    if user_of(last).identity != identity:
        secret = _secret_names([context, configurable], run.agent)
        context, configurable = (_as_user(v, identity, secret) for v in (context, configurable))
    _store(run, context, configurable)
    return run


def _refuse_reserved_keys(context: Values | None, configurable: Values | None) -> None:
    errors = {
        place([*field, key]): "LangGraph or this site sets this key, so a caller cannot."
        for field, values in ((["context"], context), (["config", "configurable"], configurable))
        for key in values or ()
        if is_reserved(key)
    }
    if errors:
        raise Invalid(errors)


def _refuse_anothers_user(account: User, sent: Values) -> None:
    """Graphs keep memories under `user_id`, which defaults to the run's identity."""
    for field, values in sent.items():
        if isinstance(values, dict) and is_anothers_identity(values.get("user_id"), account):
            raise Invalid({field: "Its user_id belongs to another account. Send one of your own."})


def _last_options(run: Run, **conditions: Any) -> RunOptions:
    last = Run.objects.filter(thread=run.thread, **conditions).exclude(pk=run.pk).first()
    return RunOptions.of(last) if last else RunOptions()


def _store(run: Run, context: Values | None, configurable: Values) -> None:
    if context is None and not configurable:
        return
    options = replace(RunOptions.of(run), context=context, configurable=configurable)
    run.update(options=options.to_json())  # encrypted whole, and never shown
    conceal(run, [context, configurable], _secret_names([context, configurable], run.agent))


def _secret_names(values: Any, agent: str) -> frozenset[str]:
    return secret_names(agent).union(_credential_names(values))


def _credential_names(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            is_credential = CREDENTIAL_NAME.search(key) and isinstance(item, str | dict | list)
            yield from [key] if is_credential else _credential_names(item)
    elif isinstance(value, list):
        for item in value:
            yield from _credential_names(item)


def _as_user(value: Any, identity: str, secret: frozenset[str]) -> Any:
    if isinstance(value, list):
        return [_as_user(item, identity, secret) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: identity if key == "user_id" else _as_user(item, identity, secret)
        for key, item in value.items()
        if key not in secret
    }
