"""What operators and functions do to values. Numbers are exact, and kinds are never mixed.

No error quotes a value, since it may be a secret.
"""

import operator
import re
import string
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from decimal import Context, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

import re2

from approvals.policy.cel.syntax import ExpressionError
from approvals.values.text import storable

# Each kind of value, as a message names it.
NUMBER, TEXT, BOOL, NULL = "a number", "text", "true or false", "null"
LIST, OBJECT, TIME, DURATION = "a list", "an object", "a timestamp", "a duration"
_KINDS: dict[type, str] = {bool: BOOL, str: TEXT, type(None): NULL, list: LIST, tuple: LIST}
_KINDS |= dict.fromkeys((int, float, Fraction), NUMBER) | {datetime: TIME, timedelta: DURATION}

ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
COMPARISONS = ("==", "!=", "in", *ORDERS)
ORDERED = (NUMBER, TEXT, BOOL, TIME, DURATION)
MOST_BITS, LONGEST = 4_096, 32 << 20

_NUMERAL = re.compile(
    r"[+-]?(?:[0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})(?:[eE][+-]?[0-9]{1,3})?"
)
_SECONDS = {"h": 3_600, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "m": 60, "s": 1}
_DURATION_PART = re.compile(rf"([0-9]{{1,12}}(?:\.[0-9]{{1,12}})?)({'|'.join(_SECONDS)})")
_LOWER_ASCII = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_QUIETLY = re2.Options()
_QUIETLY.log_errors = False


def kind_of(value: Any) -> str:
    return _KINDS.get(type(value), OBJECT)


def exact(number: Any) -> Any:
    """A float as it was written: 0.1 is one tenth."""
    return Fraction(repr(number)) if isinstance(number, float) else number


def as_decimal(number: Fraction) -> Decimal:
    return Context(prec=60).divide(number.numerator, number.denominator)


def is_numeral(value: Any) -> bool:
    return isinstance(value, str) and bool(_NUMERAL.fullmatch(value.strip()))


def unlike(left: str, right: str) -> ExpressionError:
    return ExpressionError(f"{left} cannot be compared with {right}")


def equal(left: Any, right: Any, texts: Callable[[str, str], bool]) -> bool:
    """Anything can be tested for null, which stands for an argument that was left out."""
    if left is None or right is None:
        return left is right
    if (kind := kind_of(left)) != kind_of(right):
        raise unlike(kind, kind_of(right))
    if kind == LIST:
        pairs = zip(left, right, strict=False)
        return len(left) == len(right) and all(equal(a, b, texts) for a, b in pairs)
    if isinstance(left, Mapping):
        return left.keys() == right.keys() and all(equal(left[k], right[k], texts) for k in left)
    return texts(left, right) if kind == TEXT else bool(exact(left) == exact(right))


def in_order(op: str, left: Any, right: Any) -> bool:
    if (kind := kind_of(left)) != kind_of(right) or kind not in ORDERED:
        raise unlike(kind, kind_of(right))
    if is_numeral(left) and is_numeral(right):  # or "1000" would be less than "150"
        raise ExpressionError("numbers written as text need double() to be compared")
    return bool(ORDERS[op](exact(left), exact(right)))


def _remainder(left: Any, right: Any) -> Any:
    return left - right * int(Fraction(left, right))  # with the sign of `left`


# By operator and the kinds of its operands: the kind that it gives, and how.
ARITHMETIC: dict[tuple[str, str, str], tuple[str, Callable[[Any, Any], Any]]] = {
    ("+", NUMBER, NUMBER): (NUMBER, operator.add),
    ("-", NUMBER, NUMBER): (NUMBER, operator.sub),
    ("*", NUMBER, NUMBER): (NUMBER, operator.mul),
    ("/", NUMBER, NUMBER): (NUMBER, Fraction),
    ("%", NUMBER, NUMBER): (NUMBER, _remainder),
    ("+", TEXT, TEXT): (TEXT, operator.add),
    ("+", LIST, LIST): (LIST, lambda left, right: [*left, *right]),
    ("+", TIME, DURATION): (TIME, operator.add),
    ("+", DURATION, TIME): (TIME, operator.add),
    ("-", TIME, DURATION): (TIME, operator.sub),
    ("-", TIME, TIME): (DURATION, operator.sub),
    ("+", DURATION, DURATION): (DURATION, operator.add),
    ("-", DURATION, DURATION): (DURATION, operator.sub),
}


def calculate(op: str, left: Any, right: Any) -> Any:
    if (found := ARITHMETIC.get((op, kind_of(left), kind_of(right)))) is None:
        raise ExpressionError(f"{op} does not work on {kind_of(left)} and {kind_of(right)}")
    kind, work = found
    try:
        result = work(exact(left), exact(right))
    except ZeroDivisionError:
        raise ExpressionError("it divides by zero") from None
    except OverflowError:
        raise ExpressionError("a time is out of range") from None
    if kind == NUMBER and max(map(int.bit_length, result.as_integer_ratio())) > MOST_BITS:
        raise ExpressionError("a number has too many digits")
    if kind in (TEXT, LIST) and len(result) > LONGEST:
        raise ExpressionError("a result is too long")
    return result


@lru_cache(maxsize=512)
def _pattern(source: str) -> Any:
    try:
        return re2.compile(storable(source), _QUIETLY)
    except re2.error:
        raise ExpressionError("the pattern is not a valid regular expression") from None


def _double(value: Any) -> Any:
    if isinstance(value, str) and not is_numeral(value):
        raise ExpressionError("a text is not a number")
    return Fraction(value.strip()) if isinstance(value, str) else exact(value)


def _string(value: Any) -> str:
    if kind_of(value) == NUMBER:
        number = Fraction(exact(value))
        return str(number) if number.denominator == 1 else f"{as_decimal(number):f}"
    if isinstance(value, datetime):
        return value.isoformat()
    return str(value).lower() if isinstance(value, bool) else str(value)


def _timestamp(value: Any) -> datetime:
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(value)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise ExpressionError('a timestamp is written like "2027-01-31T09:00:00Z"')
    return moment


def _duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    unsigned = value.removeprefix("-")
    if not 0 < len(unsigned) < 100 or _DURATION_PART.sub("", unsigned):
        raise ExpressionError('a duration is written in h, m and s, such as "720h" for 30 days')
    seconds = sum(float(n) * _SECONDS[unit] for n, unit in _DURATION_PART.findall(unsigned))
    if seconds > 1e12:
        raise ExpressionError("a time is out of range")
    return timedelta(seconds=seconds if unsigned == value else -seconds)


# By name: the kinds that each parameter takes, the kind that it gives, and how.
FUNCTIONS: dict[str, tuple[list[set[str]], str, Callable[..., Any]]] = {
    "size": ([{TEXT, LIST, OBJECT}], NUMBER, len),
    "contains": ([{TEXT}, {TEXT}], BOOL, str.__contains__),
    "startsWith": ([{TEXT}, {TEXT}], BOOL, str.startswith),
    "endsWith": ([{TEXT}, {TEXT}], BOOL, str.endswith),
    "matches": ([{TEXT}, {TEXT}], BOOL, lambda s, p: bool(_pattern(p).search(storable(s)))),
    "lowerAscii": ([{TEXT}], TEXT, lambda text: text.translate(_LOWER_ASCII)),
    "int": ([{NUMBER, TEXT}], NUMBER, lambda value: int(_double(value))),
    "double": ([{NUMBER, TEXT}], NUMBER, _double),
    "string": ([{NUMBER, TEXT, BOOL, TIME}], TEXT, _string),
    "timestamp": ([{TEXT, TIME}], TIME, _timestamp),
    "duration": ([{TEXT, DURATION}], DURATION, _duration),
}


def call(name: str, *values: Any) -> Any:
    if name not in FUNCTIONS or len(values) != len(FUNCTIONS[name][0]):
        raise ExpressionError(f"there is no such function as this {name}()")
    takes, _, work = FUNCTIONS[name]
    for value, kinds in zip(values, takes, strict=True):
        if kind_of(value) not in kinds:
            raise ExpressionError(f"{name}() does not take {kind_of(value)}")
    return work(*values)
