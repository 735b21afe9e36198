"""The ids, the user and the runtime that LangGraph's own server gives a graph."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph_sdk.runtime import ServerRuntime

from agents.internals.names import RUN_KEY
from agents.internals.server_runtimes import ExecutionRuntime, ReadRuntime
from agents.loading.run_options import RunOptions, is_reserved
from agents.runtime.setup.run_user import RunUser, user_of, user_while_loading
from agents.storage.long_term_memory import SHARED_STORE
from approvals.models import Run

FactoryArguments = tuple[RunnableConfig, ServerRuntime[Any]]


def supplied_values(run: Run) -> dict[str, Any]:
    ids = {"thread_id": str(run.thread), "run_id": str(run.pk)}
    return ids | _about(run.agent, user_of(run))


def config_for(run: Run, context: dict[str, Any] | None) -> RunnableConfig:
    options = RunOptions.of(run)
    sent = options.configurable | (context or {})
    allowed = {key: value for key, value in sent.items() if not is_reserved(key)}
    if allowed.get("user_id") in (None, ""):
        allowed.pop("user_id", None)
    return {
        "configurable": supplied_values(run) | allowed,
        # As text, run_id would be stored with each checkpoint, and LangGraph would then take new
        # input in the same run for a reconnection and drop it, even in a graph that a node calls.
        "metadata": options.metadata | {RUN_KEY: str(run.pk), "run_id": run.pk},
        "tags": options.tags,
    }


def arguments_for_run(config: RunnableConfig, context: Any) -> FactoryArguments:
    user = config["configurable"]["langgraph_auth_user"]
    return config, ExecutionRuntime(
        access_context="threads.create_run", user=user, store=SHARED_STORE, context=context
    )


def arguments_for_loading(agent: str) -> FactoryArguments:
    user: Any = user_while_loading()
    return {"configurable": _about(agent, user)}, ReadRuntime(
        access_context="assistants.read", user=user, store=SHARED_STORE
    )


def _about(agent: str, user: RunUser) -> dict[str, Any]:
    return {
        "graph_id": agent,
        "assistant_id": agent,
        "langgraph_auth_user": user,
        "langgraph_auth_user_id": user.identity,
        "langgraph_auth_permissions": user.permissions,
        "user_id": user.identity,
    }
