"""The rule language, CEL. Nothing else imports the library."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import cel

from approvals.values.text import one_line, storable

MAX_LENGTH = 2_000
MAX_NESTING = 20
CALL_NAMES = ("tool", "args", "agent", "on_behalf_of", "tags")
RULE_NAMES = (*CALL_NAMES, "cost", "score")

_LOOP_VARIABLE = re.compile(r"\.(?:all|exists|exists_one|map|filter)\(\s*(\w+)\s*,")
_ARGUMENT = re.compile(r"""\bargs(?:\.(\w+)|\[["'](\w+)["']\])""")


class ExpressionError(ValueError):
    pass


def check(source: str, names: Collection[str]) -> str:
    """Returns the source if it parses and uses only the given names."""
    unknown = set(_compile(source).variables()) - {*names, *_LOOP_VARIABLE.findall(source)}
    if unknown:
        raise ExpressionError(
            f"{min(unknown)!r} is not a known name. Use {', '.join(names)}; put text in quotes."
        )
    return source


def evaluate(source: str, variables: Mapping[str, Any]) -> Any:
    program = _compile(source)
    try:
        try:
            return program.execute(_for_cel(variables, whole_as=int))
        except TypeError:
            # JSON has one kind of number, but CEL will not multiply 9.5 by 2.
            return program.execute(_for_cel(variables, whole_as=float))
    except KeyError as error:
        raise ExpressionError(f"the call has no {error.args[0]!r}") from None
    except Exception as error:
        raise ExpressionError(one_line(str(error).split(". ")[0], 200).rstrip(".")) from None


def matches(source: str, variables: Mapping[str, Any]) -> bool:
    result = evaluate(source, variables)
    if not isinstance(result, bool):
        raise ExpressionError("it gives neither true nor false")
    return result


def may_match(source: str, known: Mapping[str, Any]) -> bool:
    """False only if the known variables alone rule a match out."""
    try:
        return matches(source, known)
    except ExpressionError:
        return True


def arguments_read(source: str) -> set[str]:
    return {dotted or quoted for dotted, quoted in _ARGUMENT.findall(source)}


@lru_cache(maxsize=1024)
def _compile(source: str) -> cel.Program:
    if len(source) > MAX_LENGTH:
        raise ExpressionError(f"An expression may have at most {MAX_LENGTH} characters.")
    depth = 0
    for character in source:
        depth += (character in "([{") - (character in ")]}")
        if depth > MAX_NESTING:
            raise ExpressionError(f"An expression may nest at most {MAX_NESTING} brackets.")
    try:
        return cel.compile(source)
    except ValueError as error:
        found = re.search(r"<input>:\d+:(\d+): (.*?)(?: expecting|\n|$)", str(error))
        cause = f"{found[2]}, at character {found[1]}" if found else one_line(str(error), 200)
        raise ExpressionError(f"The expression does not parse. {cause}.") from None


def _for_cel(value: Any, whole_as: type) -> Any:
    if isinstance(value, Mapping):
        return {storable(key): _for_cel(item, whole_as) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_cel(item, whole_as) for item in value]
    if isinstance(value, str):
        return storable(value)
    return whole_as(value) if type(value) is int else value
