"""Turn approved JSON back into an argument: the values as they were approved, in their own types.

Validation alone would not do. It runs a validator, such as dollars to cents, a second time, and
JSON has lost what a `SecretStr` holds and what kind of thing is inside a plain dict.
"""

import base64
import copy
import json
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import (
    BaseModel,
    PydanticUserError,
    SecretBytes,
    SecretStr,
    TypeAdapter,
    ValidationError,
)

from agents.sdk.plain_json import fields_of, is_array, to_json
from approvals.values.changes import changes, same

ABSENT: Any = object()
_ITEM_UNCLEAR = (
    "It is not clear which item each masked secret belongs to. Either change items where they "
    "stand, or add and remove them, but not both. Do not move or copy one, or make two look alike."
)
_SECRET_IN_JSON = f'"{SecretStr("any")}"'


def restore(stored: Any, live: Any, validated: Any) -> Any:
    """`live` is what the graph has passed this time, and `validated` is `stored` in its types."""
    if live is not ABSENT and same(to_json(live), stored):
        return live
    if is_array(live):
        return _like_array(stored, live)
    if isinstance(stored, dict) and fields_of(validated) is not None:
        return _with_fields(stored, live, validated)
    if isinstance(stored, list) and isinstance(validated, list | tuple):
        return _with_items(stored, live, validated)
    return _single(stored, live, validated)


def _with_fields(stored: dict[str, Any], live: Any, validated: Any) -> Any:
    passed, checked = fields_of(live) or {}, fields_of(validated) or {}
    keys = {str(to_json(key)): key for key in (*checked, *passed)}  # in JSON they are all text
    fields = {}
    for name, value in stored.items():
        key = keys.get(name, name)
        fields[key] = restore(value, passed.get(key, ABSENT), checked.get(key, value))
    # The live object may be of a subclass, with fields that the annotation does not know.
    is_record = bool(passed) and not isinstance(live, Mapping)
    record = live if is_record and passed.keys() == fields.keys() else validated
    if isinstance(record, Mapping):
        return fields
    if isinstance(record, BaseModel):
        return record.model_copy(update=fields)
    record = copy.copy(record)
    for name, value in fields.items():
        object.__setattr__(record, name, value)  # a dataclass may be frozen
    return record


def _with_items(stored: list[Any], live: Any, validated: Any) -> Any:
    passed = live if isinstance(live, list | tuple) else ()
    shown = to_json(passed)
    holding_secrets = _origins(stored, shown)

    def passed_for(index: int) -> Any:
        if index in holding_secrets:
            return passed[holding_secrets[index]]
        # Any other item takes only its types from the live one, so a guess does no harm.
        if len(passed) == len(stored) and same(shown[index], stored[index]):
            return passed[index]
        identical = [at for at, item in enumerate(shown) if same(item, stored[index])]
        if len(identical) == 1:
            return passed[identical[0]]
        return passed[index] if len(passed) == len(stored) else ABSENT

    checked = validated if len(validated) == len(stored) else stored
    items = [restore(item, passed_for(at), checked[at]) for at, item in enumerate(stored)]
    return getattr(type(validated), "_make", type(validated))(items)


def _like_array(stored: Any, live: Any) -> Any:
    """In the library's own type, unless that would round it or wrap it round."""
    with suppress(TypeError, ValueError, OverflowError, AttributeError):
        made = live.__array_namespace__().asarray(stored, dtype=live.dtype)
        made = made if made.shape else made[()]
        if same(to_json(made), stored):
            return made
    if isinstance(stored, int | float) and not getattr(live, "shape", ()):
        return stored
    raise ValueError(f"It does not fit the tool's {type(live).__name__} of {live.dtype}.")


def _single(stored: Any, live: Any, validated: Any) -> Any:
    if isinstance(validated, SecretStr | SecretBytes) and stored == str(validated):
        raise ValueError("It is not clear which secret a row of asterisks stands for.")
    if isinstance(live, bytes) and isinstance(stored, str):
        return base64.urlsafe_b64decode(stored)
    if isinstance(validated, Decimal):
        return Decimal(str(stored))
    if not _is_json(validated):
        return validated
    if stored is not None and live is not ABSENT and not _is_json(live):
        with suppress(ValidationError, PydanticUserError):  # an edit may change its kind
            return TypeAdapter(type(live)).validate_python(stored)
    return validated if same(validated, stored) else stored


def _is_json(value: Any) -> bool:
    is_plain = isinstance(value, bool | int | float | str | list | dict | None)
    return is_plain and not isinstance(value, Enum)


def _origins(edited: list[Any], shown: list[Any]) -> dict[int, int]:
    """For each edited item that holds a SecretStr, which of the shown items it used to be."""
    masked = [at for at, item in enumerate(shown) if _SECRET_IN_JSON in json.dumps(item)]
    still_masked = (
        [at for at, item in enumerate(edited) if _SECRET_IN_JSON in json.dumps(item)]
        if masked
        else []
    )
    in_place = still_masked == masked and len(edited) >= len(shown)
    found = {
        at: _origin(edited[at], shown, masked, at if in_place else None) for at in still_masked
    }
    # Two items that change places look the same as two that swap their values.
    if [*found.values()] != sorted({*found.values()}):
        raise ValueError(_ITEM_UNCLEAR)
    return found


def _origin(item: Any, shown: list[Any], masked: list[int], index: int | None) -> int:
    """`index` is where the item stands, if every masked item stands where one was shown."""
    identical = [at for at in masked if same(shown[at], item)]
    for candidates in (masked, identical):
        if len(candidates) == 1:
            return candidates[0]
    if index is not None:
        edits = {at: {change.path for change in changes(shown[at], item)} for at in masked}
        # Its place decides, unless it has come to resemble another item as much as its old self.
        if all(edit == edits[index] or len(edit) > len(edits[index]) for edit in edits.values()):
            return index
    raise ValueError(_ITEM_UNCLEAR)
