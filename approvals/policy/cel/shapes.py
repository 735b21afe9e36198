"""What a JSON Schema says of the values that an expression reads."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from approvals.policy.cel.operations import BOOL, LIST, NULL, NUMBER, OBJECT, TEXT, kind_of
from approvals.values.schemas import Schema, resolve, schema_errors

_KINDS = {"string": TEXT, "number": NUMBER, "integer": NUMBER, "boolean": BOOL}
_KINDS |= {"array": LIST, "object": OBJECT, "null": NULL}


@dataclass(frozen=True)
class Shape:
    """What is known of a value. With no schema, it could be anything."""

    schema: Schema = field(default_factory=dict)
    root: Schema = field(default_factory=dict)
    kind: str = ""  # of a value that is worked out

    @property
    def options(self) -> list[Schema]:
        schema = resolve(self.schema, self.root)
        options = schema.get("anyOf") or schema.get("oneOf") or [schema]
        return [resolve(option, self.root) for option in options]

    @property
    def kinds(self) -> set[str]:
        """Null aside. Empty if it is not known."""
        kinds = {self.kind}
        for option in () if self.kind else self.options:
            types = option.get("type") or []
            named = {_KINDS.get(str(t), "") for t in ([types] if isinstance(types, str) else types)}
            if not (found := named or set(map(kind_of, _values_of(option)))):
                return set()
            kinds |= found
        return kinds - {"", NULL}

    @property
    def choices(self) -> list[Any]:
        """Empty unless it takes only certain values."""
        options = [option for option in self.options if option.get("type") != "null"]
        is_closed = all(map(_values_of, options))
        return [v for option in options for v in _values_of(option)] if is_closed else []

    @property
    def fields(self) -> dict[str, "Shape"]:
        found = (option.get("properties", {}).items() for option in self.options)
        return {name: self._part(part) for items in found for name, part in items}

    @property
    def is_closed(self) -> bool:
        """Whether its fields are all known."""
        objects = [option for option in self.options if option.get("type") != "null"]
        return all("properties" in o and not o.get("additionalProperties") for o in objects)

    @property
    def items(self) -> "Shape":
        lists = [option for option in self.options if option.get("type") == "array"]
        are_alike = len(lists) == 1 and "prefixItems" not in lists[0]
        return self._part(lists[0].get("items")) if are_alike else Shape()

    def _part(self, schema: Any) -> "Shape":
        return Shape(schema if isinstance(schema, dict) else {}, self.root)

    def takes(self, value: Any) -> bool:
        if isinstance(value, Fraction) and abs(value) < 1e300:
            value = (
                int(value) if value.denominator == 1 else float(value)
            )  # draft 4 tells 1 from 1.0
        return not schema_errors(self.root, value, "", self.schema)


def _values_of(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))
