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
RULE_NAMES = (*CALL_NAMES, "cost", "score", "learned_risk")
FUNCTIONS = (
    *("size", "contains", "startsWith", "endsWith", "matches", "lowerAscii"),
    *("int", "double", "string", "timestamp", "duration"),
)

_ADDED_FUNCTIONS = {
    "lowerAscii": str.lower,
    "decimal_size": lambda value: float(len(value)),
    "decimal_int": lambda value: float(int(value)),
}
_ARITHMETIC = {"_+_", "_-_", "_*_", "_/_"}
_TEXT = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_WHOLE_NUMBER = re.compile(
    rf"{_TEXT}|(?<=[\w\])])\[\d+\]|\d[eE][+-]\d+|(?<![\w.])(\d+)(?![\w.])|\b(size|int)(?=\s*\()"
)
_LOOPS = "all|exists|exists_one|existsOne|map|filter"
_LOOP_VARIABLE = re.compile(rf"\.(?:{_LOOPS})\(\s*(\w+)\s*,")
_ARGUMENT = re.compile(r"""\bargs(?:\.(\w+)\b(?!\()|\[["'](\w+)["']\])""")
_TAG_TEST = re.compile(rf"({_TEXT})(\s*in\s+tags\b)?")
_HABITS = {
    r"[“”‘’]": 'Use straight quotes: "text".',  # noqa: RUF001
    r"(?i)\b(?:and|or|not)\b": "Write && for and, || for or, and ! for not.",
    r"(?<![=!<>])=(?!=)": "Write == to compare.",
    r"\$": "Write amounts without a $.",
    r"(?<!\[)\b\d+,\d": "Write numbers like 1200.50, without a comma.",
    r"\d\s*%\s*(?:$|[&|)])": "Write a share as a number from 0 to 1, such as 0.05.",
}


class ExpressionError(ValueError):
    pass


def check(source: str, names: Collection[str]) -> str:
    """Returns the source if it parses and uses only the given names."""
    program = _compile(source)
    if unknown := set(program.variables()) - {*names, *_LOOP_VARIABLE.findall(source)}:
        raise ExpressionError(
            f"{min(unknown)!r} is not a known name. Use {', '.join(names)}; put text in quotes."
        )
    if unknown := {name for name in program.functions() if name[0].isalpha()} - set(FUNCTIONS):
        raise ExpressionError(
            f"{min(unknown)!r} is not a known function. Use has, {', '.join(FUNCTIONS)}."
        )
    if {"_%_", "_/_"} <= set(program.functions()):
        raise ExpressionError(
            "An expression cannot have both % and /, since % needs whole numbers."
        )
    return source


def evaluate(source: str, variables: Mapping[str, Any]) -> Any:
    program = _compile(source)
    try:
        if decimal := _with_decimal_arithmetic(source):
            try:
                return decimal.execute(_for_cel(variables, whole_as=float) | _ADDED_FUNCTIONS)
            except TypeError:  # a remainder or a worked-out index needs whole numbers
                if "_/_" in program.functions():
                    raise  # with those, 900 / 1000 would be 0
        return program.execute(_for_cel(variables, whole_as=int) | _ADDED_FUNCTIONS)
    except KeyError as error:
        raise ExpressionError(f"the call has no {error.args[0]!r}") from None
    except TypeError:
        raise ExpressionError("a value is of the wrong kind, such as text for a number") from None
    except Exception as error:
        if "learned_risk" not in variables and "'learned_risk'" in str(error):
            raise ExpressionError("the action has no learned risk") from None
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


def reads(source: str, name: str) -> bool:
    return name in source and name in _compile(source).variables()


def arguments_read(source: str) -> set[str]:
    return {dotted or quoted for dotted, quoted in _ARGUMENT.findall(source)}


def compared_with(source: str, name: str) -> set[str]:
    """The texts that a variable is tested against, as in `tool == "a"` or `tool in ["a", "b"]`."""
    tests = re.findall(rf"(?<![\w.]){name}\s*(?:[=!]=\s*({_TEXT})|in\s*(\[[^\]]*\]))", source)
    return {text[1:-1] for test in tests for text in re.findall(_TEXT, "".join(test))} - {""}


def has_loop(source: str) -> bool:
    return bool(re.search(rf"\b(?:{_LOOPS})\s*[(/]", source))


@lru_cache(maxsize=2048)
def _compile(source: str) -> cel.Program:
    if len(source) > MAX_LENGTH:
        raise ExpressionError(f"An expression may have at most {MAX_LENGTH} characters.")
    code, depth = re.sub(_TEXT, "", source), 0
    for character in code:
        depth += (character in "([{") - (character in ")]}")
        if depth > MAX_NESTING:
            raise ExpressionError(f"An expression may nest at most {MAX_NESTING} brackets.")
    try:
        return cel.compile(_with_folded_tags(source))
    except ValueError as error:
        found = re.search(r"<input>:(\d+):(\d+): ", str(error))
        line = f"line {found[1]}, " if found and "\n" in source else ""
        where = f" at {line}character {found[2]}" if found else ""
        advice = next(
            (advice for habit, advice in _HABITS.items() if re.search(habit, code)),
            "Look for a missing value, quote or bracket.",
        )
        raise ExpressionError(f"The expression does not parse{where}. {advice}") from None


@lru_cache(maxsize=2048)
def _with_decimal_arithmetic(source: str) -> cel.Program | None:
    """JSON has one kind of number. CEL has two: 150 / 100 is 1, and 9.5 * 2 is an error."""
    if not _ARITHMETIC & set(_compile(source).functions()):
        return None

    def as_decimal(found: re.Match[str]) -> str:
        return f"{found[1]}.0" if found[1] else f"decimal_{found[2]}" if found[2] else found[0]

    return cel.compile(_WHOLE_NUMBER.sub(as_decimal, _with_folded_tags(source)))


def _with_folded_tags(source: str) -> str:
    """Tags are kept in lower case, so `"PII" in tags` would never be true."""
    return _TAG_TEST.sub(lambda found: found[0].casefold() if found[2] else found[0], source)


def _for_cel(value: Any, whole_as: type) -> Any:
    if isinstance(value, Mapping):
        return {storable(key): _for_cel(item, whole_as) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_cel(item, whole_as) for item in value]
    if isinstance(value, str):
        return storable(value)
    return whole_as(value) if type(value) is int else value
