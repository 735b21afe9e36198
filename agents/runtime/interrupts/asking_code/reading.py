"""Read what a graph's code does with the answer to its plain `interrupt()`.

`if interrupt("Delete?")` reads the text "no" as a yes, and `== "approve"` reads `true` as a no.
Only the asking code says which answers mean what. Where it leaves doubt, nothing is expected.
"""

import ast
import inspect
import logging
from dataclasses import dataclass, replace
from textwrap import dedent
from types import FrameType

from agents.runtime.interrupts.asking_code.answer_buttons import expected_from
from agents.runtime.interrupts.asking_code.answer_uses import Part, Use, UseFinder
from agents.runtime.interrupts.asking_code.running_source import Source, code_called_by, source_of
from approvals.values.answers import ExpectedAnswer

logger = logging.getLogger(__name__)

MOST_LINES = 25
MOST_HELPERS = 4
LONGEST_LINE = 200
# These call nodes and tools. What they do with a returned answer is not the graph's decision.
_FRAMEWORKS = ("langgraph.", "langchain.", "langchain_core.", "agents.sdk.", "agents.internals.")


@dataclass(frozen=True)
class AskingCode:
    lines: str = ""
    expected: ExpectedAnswer | None = None


@dataclass(frozen=True)
class _Reading:
    """One function's part in the question."""

    source: Source
    call: ast.Call
    uses: list[Use]


def read_asking_code(frame: FrameType) -> AskingCode:
    """For a frame that is in the middle of calling `interrupt()`. It never raises."""
    try:
        return _read(frame)
    except Exception:  # The question must still reach a person, with a free answer.
        logger.warning("Could not read the code that calls interrupt().", exc_info=True)
        return AskingCode()


def _read(frame: FrameType) -> AskingCode:
    source = source_of(frame)
    call = source.call_in_progress(frame) if source else None
    if source is None or call is None:
        return AskingCode()
    if code_called_by(call, frame) is None:
        return AskingCode(_excerpt(_Reading(source, call, []), MOST_LINES))
    readings = [_Reading(source, call, list(UseFinder(source, frame).uses(call, Part())))]
    uses: list[Use] = []
    while True:
        returned = [use for use in readings[-1].uses if use.kind == "returned"]
        uses += [use for use in readings[-1].uses if use.kind != "returned"]
        caller = frame.f_back
        if not returned or caller is None or _is_framework(caller):
            uses += [replace(use, kind="passed") for use in returned]
            break
        reading = _in_caller(frame, caller, returned) if len(readings) <= MOST_HELPERS else None
        if reading is None:
            uses += [replace(use, kind="unclear") for use in returned]
            break
        readings.append(reading)
        frame = caller
    room = (MOST_LINES + 1) // len(readings) - 1
    return AskingCode("\n\n".join(_excerpt(each, room) for each in readings), expected_from(uses))


def _in_caller(helper: FrameType, caller: FrameType, returned: list[Use]) -> _Reading | None:
    """What the caller does with an answer that a helper returns, if it gets it directly."""
    source = source_of(caller)
    call = source.call_in_progress(caller) if source else None
    if source is None or call is None or code_called_by(call, caller) is not helper.f_code:
        return None
    flags = helper.f_code.co_flags
    is_awaited = isinstance(source.parents[call], ast.Await)
    if flags & inspect.CO_GENERATOR or is_awaited != bool(flags & inspect.CO_COROUTINE):
        return None
    result = source.parents[call] if is_awaited else call
    parts = dict.fromkeys(replace(use.part, variable="") for use in returned)
    finder = UseFinder(source, caller)
    return _Reading(source, call, [use for part in parts for use in finder.uses(result, part)])


def _is_framework(frame: FrameType) -> bool:
    name = frame.f_globals.get("__name__")
    return type(name) is str and name.startswith(_FRAMEWORKS)


def _excerpt(reading: _Reading, room: int) -> str:
    """The whole function if it fits, or else the lines nearest to the call and to each use."""
    source, call = reading.source, reading.call
    statements = [node for node in source.ancestors(call) if isinstance(node, ast.stmt)]
    functions = (s for s in statements if isinstance(s, ast.FunctionDef | ast.AsyncFunctionDef))
    around = next(functions, statements[0])
    numbers = range(around.lineno, (around.end_lineno or around.lineno) + 1)
    wanted = [call.lineno, *sorted({getattr(use.node, "lineno", 0) for use in reading.uses})][:room]
    # What follows a test says more than what precedes it.
    nearest = sorted(numbers, key=lambda n: min(max(n - w, 2 * (w - n)) for w in wanted))
    for count in range(room, 0, -1):
        lines = _with_gaps(source, sorted(nearest[:count]))
        if len(lines) <= room:
            break
    return dedent("\n".join(lines)).strip("\n")


def _with_gaps(source: Source, numbers: list[int]) -> list[str]:
    lines = []
    for index, number in enumerate(numbers):
        line = source.lines[number - 1].rstrip()
        if index and number > numbers[index - 1] + 1:
            following = next((each for each in source.lines[number - 1 :] if each.strip()), "")
            lines.append(following.removesuffix(following.lstrip()) + "…")
        lines.append(line if len(line) <= LONGEST_LINE else line[:LONGEST_LINE] + "…")
    return lines
