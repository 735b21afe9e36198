"""The flags that `hitl run` and `hitl resume` share."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from agents.loading.run_options import RunOptions
from agents.runtime.registry import LoadedAgent
from agents.workflows.compiler import choose_nodes
from agents.workflows.conversation_keys import ConversationKeys
from agents.workflows.document import split_names
from approvals.core.errors import Invalid
from approvals.values.strict_json import parse_json

MAX_INPUT_BYTES = 16 * 2**20
MAX_TIMEOUT_SECONDS = 30 * 86_400


def add_flags(parser: ArgumentParser) -> None:
    usual, add = ConversationKeys(), parser.add_argument
    names: dict[str, Any] = {"type": _names, "action": "extend", "default": []}
    add("--input", type=_json, metavar="JSON|@FILE", help="State, as JSON or a file of it.")
    for side in ("before", "after"):
        help = f"Also pause {side} these nodes. all_nodes steps through the graph."
        add(f"--interrupt-{side}", **names, metavar="A,B", help=help)
    add("--auto-continue", action="store_true", help="Pass breakpoints, and nothing else.")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--stream", action="store_true", help="Print one JSON line an event, and never prompt.")
    mode("--interactive", "-I", action="store_true", help="Hold a conversation, a line a turn.")
    add("--question-key", **names, metavar="A,B", help=f"Default: {','.join(usual.question)}")
    add("--response-key", type=_name, metavar="KEY", help=f"Default: {usual.response}")
    add("--complete-key", **names, metavar="A,B", help=f"Default: {','.join(usual.complete)}")
    add("--display-key", **names, metavar="A,B", help="More state keys to show with a question.")
    add(
        "--display-format",
        type=str.lower,
        choices=["pretty", "json", "raw"],
        default="pretty",
        help="With json, the last line is the final state. raw leaves out the labels.",
    )
    add(
        "--input-timeout",
        type=_seconds,
        default=0,
        metavar="SECONDS",
        help="Leave the run parked after this long at a prompt. 0 waits for ever.",
    )


def options_from(flags: dict[str, Any], agent: LoadedAgent, workflow: str) -> RunOptions:
    nodes = [path for path in agent.nodes if "|" not in path]  # not those inside subgraphs
    breakpoints = {}
    for side in ("before", "after"):
        try:
            breakpoints[side] = choose_nodes(flags[f"interrupt_{side}"], nodes)
        except ValueError as error:
            raise Invalid({f"--interrupt-{side}": str(error)}) from None
    keys = {role: flags[f"{role}_key"] for role in ("question", "response", "complete", "display")}
    return RunOptions(
        workflow=workflow,
        interrupt_before=breakpoints["before"],
        interrupt_after=breakpoints["after"],
        interactive=flags["interactive"],
        keys={role: given for role, given in keys.items() if given},
    )


def _json(text: str) -> Any:
    try:
        value = parse_json(_read(text[1:]) if text.startswith("@") else text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
    if value is None:
        raise ArgumentTypeError("null is no input. Leave the flag out, or write {}.")
    return value


def _read(name: str) -> bytes:
    try:
        with Path(name).expanduser().open("rb") as file:
            content = file.read(MAX_INPUT_BYTES + 1)
    except OSError as error:
        raise ValueError(f"{name}: {error.strerror}.") from None
    if len(content) > MAX_INPUT_BYTES:
        raise ValueError(f"{name} is larger than {MAX_INPUT_BYTES:,} bytes.")
    return content


def _names(text: str) -> list[str]:
    if names := split_names(text):
        return names
    raise ArgumentTypeError("Give at least one name.")


def _name(text: str) -> str:
    name, *more = _names(text)
    if more:
        raise ArgumentTypeError("Give only one name.")
    return name


def _seconds(text: str) -> float:
    try:
        if 0 <= (seconds := float(text)) <= MAX_TIMEOUT_SECONDS:
            return seconds
    except ValueError:
        pass
    raise ArgumentTypeError(f"Give a number of seconds from 0 to {MAX_TIMEOUT_SECONDS:,}.")
