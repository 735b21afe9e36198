"""LangChain's HumanInTheLoopMiddleware, asking about all of a turn's calls at once."""

from typing import Any

from agents.runtime.interrupts.formats.base import Asked, Item, Outcome, approval

VERDICTS = {"approve": "approve", "edit": "edit", "reject": "reject", "respond": "answer"}


def read(value: Any, schema: Any) -> list[Item]:
    configs = {config["action_name"]: config for config in value["review_configs"]}
    return [
        approval(
            call["name"],
            call["args"] if "args" in call else call["arguments"],
            (VERDICTS[decision] for decision in configs[call["name"]]["allowed_decisions"]),
            call.get("description"),
            configs[call["name"]].get("args_schema"),
        )
        for call in value["action_requests"]
    ]


def reply(outcomes: list[Outcome]) -> Any:
    return {"decisions": [decision(outcome) for outcome in outcomes]}


def ask(*calls: Asked) -> dict[str, Any]:
    return {
        "action_requests": [
            {"name": call.tool, "args": call.args, "description": call.description}
            for call in calls
        ],
        "review_configs": [
            {
                "action_name": call.tool,
                "allowed_decisions": [name for name, v in VERDICTS.items() if v in call.verdicts],
            }
            for call in calls
        ],
    }


def outcome_in(decision: Any) -> Outcome | None:
    match decision:
        case {"type": "approve"} if not {"args", "edited_action"} & decision.keys():
            return Outcome("approve")
        case {"type": "edit", "edited_action": {"name": str(tool), "args": dict(args)}}:
            return Outcome("edit", tool, args)
        case {"type": "reject"}:
            return Outcome("reject", content=decision.get("message"))
        case {"type": "respond", "message": content}:
            return Outcome("answer", content=content)
    return None


def decision(outcome: Outcome) -> dict[str, Any]:
    if outcome.verdict == "approve":
        return {"type": "approve"}
    if outcome.verdict == "edit":
        return {"type": "edit", "edited_action": {"name": outcome.tool, "args": outcome.args}}
    return {
        "type": "reject" if outcome.verdict == "reject" else "respond",
        "message": outcome.content,
    }
