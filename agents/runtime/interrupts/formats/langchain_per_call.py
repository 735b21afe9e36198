"""LangChain's HumanInTheLoopMiddleware with `interrupt_mode="per_call"`."""

from typing import Any

from agents.runtime.interrupts.formats.base import Asked, Item, Outcome, approval
from agents.runtime.interrupts.formats.langchain_batched import VERDICTS, decision
from approvals.values.schemas import resolve


def read(value: Any, schema: Any) -> list[Item]:
    if value["type"] != "tool_approval":
        return []
    verdicts, args_schema = list(VERDICTS.values()), None
    if schema:  # a union with one member for each allowed decision
        members = [resolve(member, schema) for member in schema.get("oneOf", [schema])]
        allowed = {member["properties"]["type"]["const"]: member for member in members}
        verdicts = [VERDICTS[name] for name in allowed]
        if "edit" in allowed:
            edited = resolve(allowed["edit"]["properties"]["edited_action"], schema)
            args_schema = resolve(edited["properties"]["args"], schema) | {"$defs": schema["$defs"]}
    return [approval(value["name"], value["args"], verdicts, value.get("description"), args_schema)]


def reply(outcomes: list[Outcome]) -> Any:
    return decision(outcomes[0])


def ask(call: Asked) -> dict[str, Any]:
    shown = {"name": call.tool, "args": call.args, "description": call.description}
    return {"type": "tool_approval", **shown}
