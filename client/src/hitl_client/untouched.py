"""Keep what an edit leaves alone exactly as it was.

A reviewer sees defaults filled in. If those came back as given, a correction to a customer's name
would also set their email to null, in any tool that applies only the fields that are set.
"""

import json
from collections import defaultdict, deque
from typing import Any

from hitl_client.plain_json import ABSENT, fields_of, is_model, same, to_json


def with_changes(given: Any, shown: Any, edit: Any) -> Any:
    """For JSON: `given`, changed only where `edit` differs from how it was `shown`."""
    if given is not ABSENT and same(edit, shown):
        return given
    if all(isinstance(each, dict) for each in (given, shown, edit)):
        return _kept(given, shown, edit) | {
            key: with_changes(given.get(key, ABSENT), shown.get(key, ABSENT), item)
            for key, item in edit.items()
            if not same(item, shown.get(key, ABSENT))
        }
    if all(isinstance(each, list) for each in (given, shown, edit)) and len(given) == len(shown):
        return [
            with_changes(given[at], shown[at], item) if at is not None else item
            for at, item in zip(_origins(edit, shown), edit, strict=True)
        ]
    return edit


def _kept(given: dict[str, Any], shown: dict[str, Any], edit: dict[str, Any]) -> dict[str, Any]:
    kept = {key: item for key, item in given.items() if key in edit}
    unshown = {key: item for key, item in given.items() if key not in shown}
    if shown.keys() <= edit.keys():
        return unshown | kept
    # A deleted field may have been written under another of its names, so none of those stays.
    renamed = (key for key in edit.keys() - given.keys() if edit[key] in unshown.values())
    return kept | {key: edit[key] for key in renamed}


def restored(new: Any, was: Any) -> Any:
    """For Python values: `new`, which was built from an edit of `was`, with the old parts back."""
    edit, shown = to_json(new), to_json(was)
    if same(edit, shown):
        return was
    if type(new) is not type(was):
        return new
    if type(new) in (list, tuple):
        pairs = zip(new, _origins(edit, shown), strict=True)
        return type(new)(item if at is None else restored(item, was[at]) for item, at in pairs)
    old = fields_of(was) or {}
    parts = {key: restored(v, old[key]) for key, v in (fields_of(new) or {}).items() if key in old}
    if isinstance(new, dict):
        new.update(parts)
    elif hasattr(new, "__dict__"):
        vars(new).update({key: parts[key] for key in parts.keys() & vars(new).keys()})
    if is_model(new):
        unchanged = {key for key, part in parts.items() if part is old[key]}
        new.model_fields_set.difference_update(unchanged - was.model_fields_set)
        _restore_private(new, was)
    return new


def _restore_private(new: Any, was: Any) -> None:
    """An attribute that is worked out from the edited fields stays new."""
    if was.__pydantic_private__:
        private = new.__pydantic_private__
        unedited = type(was).model_validate(to_json(was), by_name=True).__pydantic_private__
        for name, value in was.__pydantic_private__.items():
            if private.get(name, ABSENT) == unedited.get(name, ABSENT):
                private[name] = value


def _origins(edit: list[Any], shown: list[Any]) -> list[int | None]:
    """Where each record of an edited list stood before, if it did. Any other item has None."""
    places: dict[str, deque[int]] = defaultdict(deque)
    for at, item in enumerate(shown):
        if isinstance(item, dict | list):
            places[json.dumps(item, sort_keys=True)].append(at)
    equal = (places.get(json.dumps(item, sort_keys=True)) for item in edit)
    origins = [found.popleft() if found else None for found in equal]
    left = {at for found in places.values() for at in found}
    for at, item in enumerate(edit):
        if origins[at] is None and left and isinstance(item, dict | list):
            *_, origin = max((_in_common(item, shown[old]), -abs(old - at), old) for old in left)
            origins[at] = origin
            left.remove(origin)
    return origins


def _in_common(one: Any, other: Any) -> int:
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return 0
    return sum(same(one[key], other[key]) for key in one.keys() & other.keys())
