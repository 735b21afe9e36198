"""The SDK gives a tool only the run's first input, so the rest is noted as the model is called."""

import weakref
from typing import Any

from agents import AgentHooks, ModelResponse, RunContextWrapper

# For each run: the latest input of each of its agents, and what led to each call not yet made.
_runs: dict[int, dict[int | str, list[Any]]] = {}


def _notes(context: RunContextWrapper[Any]) -> dict[int | str, list[Any]]:
    run = context.usage  # the one public object that all of a run's contexts share
    if id(run) not in _runs:
        _runs[id(run)] = {}
        weakref.finalize(run, _runs.pop, id(run), None)
    return _runs[id(run)]


def conversation_of(context: RunContextWrapper[Any], call_id: str) -> list[Any]:
    return _notes(context).pop(call_id, context.turn_input)


class Recorder(AgentHooks[Any]):
    """The agent's own hooks still hear everything."""

    def __init__(self, own: Any) -> None:
        self._own = own or AgentHooks()
        for name in dir(AgentHooks):
            if name.startswith("on_") and name not in vars(Recorder):
                setattr(self, name, getattr(self._own, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_own"), name)

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Any, system_prompt: Any, input_items: Any
    ) -> None:
        _notes(context)[id(context)] = list(input_items)
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Any, response: ModelResponse
    ) -> None:
        notes = _notes(context)
        items = [*notes.pop(id(context), []), *response.to_input_items()]
        notes |= {item.call_id: items for item in response.output if item.type == "function_call"}
        await self._own.on_llm_end(context, agent, response)
