"""Find the comparisons that no value can pass."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise, product
from typing import Any

from approvals.policy.cel.evaluation import value_of
from approvals.policy.cel.operations import COMPARISONS, NUMBER, ORDERS, exact, kind_of
from approvals.policy.cel.shapes import Shape
from approvals.policy.cel.syntax import ExpressionError, Node


def contradictions(
    tests: list[Node], names: Mapping[str, Shape], shape: Shape | None = None
) -> Iterator[str]:
    """Tests of one value against literals that no value passes, as in `a > 100 && a < 50`."""
    by_path: dict[tuple[str, ...], list[Node]] = {}
    for test in tests:
        if test.op in COMPARISONS and test.parts[0].path and not test.parts[1].variables:
            by_path.setdefault(test.parts[0].path, []).append(test)
    for (name, *fields), group in by_path.items():
        its = shape or names.get(name, Shape())
        for part in () if shape else fields:
            its = its.fields.get(part, Shape())
        with suppress(ExpressionError):  # which is reported as a fault
            if not any(_passes(group, value) and its.takes(value) for value in _tries(group, its)):
                yield f"No value of {'.'.join([name, *fields])} meets this condition."


def _tries(tests: list[Node], shape: Shape) -> list[Any]:
    """A value from each stretch that the tests and the schema's limits mark off."""
    written = [value_of(test.parts[1], {}) for test in tests]
    values = [v for each in written for v in (each if isinstance(each, list) else [each])]
    if shape.choices:
        return [*shape.choices, None]
    if not values or any(kind_of(value) != NUMBER for value in values):
        if not any(test.op in ("==", "in") for test in tests):
            raise ExpressionError("any other value may do")
        return values
    keys = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
    limits = [option[key] for option, key in product(shape.options, keys) if key in option]
    marks = sorted({Fraction(exact(number)) for number in values + limits})
    steps = [
        Fraction(1),
        *(Fraction(exact(o["multipleOf"])) for o in shape.options if "multipleOf" in o),
    ]
    near = [(mark // step + by) * step for mark in marks for step in steps for by in (-1, 0, 1)]
    return [*marks, *near, *((low + high) / 2 for low, high in pairwise(marks))]


def _passes(tests: list[Node], value: Any) -> bool:
    subject = Node("literal", value=value)
    if value is None and any(test.op in ORDERS for test in tests):
        return False
    return all(value_of(replace(t, parts=(subject, t.parts[1])), {}) for t in tests)
