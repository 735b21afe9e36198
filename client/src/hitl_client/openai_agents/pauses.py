"""Save a run while its reviews wait, and resume it in any process."""

import json
from contextvars import ContextVar
from typing import Any

from agents import Agent, RunState

current: ContextVar["Pauses | None"] = ContextVar("hitl_pauses", default=None)


class Pauses:
    """For one run. Within its `with` block, a call that needs a person interrupts the run.

    A `RunState` has no place for the ids of the actions, so `save` stores them beside it.
    """

    def __init__(self) -> None:
        self.actions: dict[str, str] = {}  # the id of each call's action

    def __enter__(self) -> "Pauses":
        self._before = current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        current.reset(self._before)

    def save(self, state: RunState[Any, Any], **options: Any) -> str:
        """`options` are those of `RunState.to_json`."""
        return json.dumps({"state": state.to_json(**options), "actions": self.actions})

    async def restore(self, agent: Agent[Any], saved: str, **options: Any) -> RunState[Any, Any]:
        """A state to run, in which the calls that have a verdict go on.

        `options` are those of `RunState.from_json`.
        """
        if current.get() is not self:
            raise RuntimeError("Call restore, and run its state, inside `with Pauses() as pauses`.")
        if (client := getattr(agent, "_hitl_client", None)) is None:
            raise ValueError("Pass the agent to reviewed() before restoring its run.")
        stored = json.loads(saved)
        self.actions = stored["actions"]
        state = await RunState.from_json(agent, stored["state"], **options)
        for item in state.get_interruptions():
            key = call_key(item.name or "", item.call_id or "", item.arguments or "")
            if key in self.actions:
                review = client._review(item.name, {}, action_id=self.actions[key])
                if (await review.find()).status != "pending":
                    state.approve(item)  # this only lets the tool ask the site for the verdict
        return state


def call_key(tool: str, call_id: str, arguments: str) -> str:
    """With the arguments, since the agents of one run may use the same ids."""
    return json.dumps([tool, call_id, parsed(arguments)], sort_keys=True)


def parsed(arguments: str) -> Any:
    """None if they are not JSON."""
    try:
        return json.loads(arguments.strip() or "{}")
    except ValueError:
        return None
