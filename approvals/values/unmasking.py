"""Put the stored secrets back wherever an edit left their masks."""

import json
from typing import Any

from approvals.values.changes import changes, same
from approvals.values.masking import MASK, Secrets

_MASK_CHANGED = (
    "A changed value still contains the mask of a secret. "
    "Leave it exactly as shown, or replace the mask too."
)
_ITEM_UNCLEAR = (
    "It is not clear which item each masked secret belongs to. Either change items where they "
    "stand, or add and remove them, but not both. Do not move or copy one, or make two look alike."
)


def unmask(edited: Any, stored: Any, secrets: Secrets) -> Any:
    """Raises ValueError rather than guess, since nobody could see a wrong guess."""
    return _restored(edited, stored, secrets.mask(stored)) if secrets.names else edited


def _restored(edited: Any, stored: Any, shown: Any) -> Any:
    if same(edited, shown):
        return stored
    if isinstance(edited, dict) and isinstance(shown, dict):
        return {k: _restored(v, stored.get(k), shown.get(k)) for k, v in edited.items()}
    if not _has_mask(edited):
        return edited
    if not (isinstance(edited, list) and isinstance(shown, list)):
        raise ValueError(_MASK_CHANGED)
    origins = {at: _origin(at, edited, shown) for at, item in enumerate(edited) if _has_mask(item)}
    # Two items that change places look the same as two that swap their values.
    if [*origins.values()] != sorted({*origins.values()}):
        raise ValueError(_ITEM_UNCLEAR)
    items = list(edited)
    for index, origin in origins.items():
        items[index] = _restored(edited[index], stored[origin], shown[origin])
    return items


def _origin(index: int, edited: list[Any], shown: list[Any]) -> int:
    """Which of the items that were shown has become the one at this index."""
    item = edited[index]
    masked = [at for at, original in enumerate(shown) if _has_mask(original)]
    if not masked:
        raise ValueError(_MASK_CHANGED)
    identical = [at for at in masked if same(shown[at], item)]
    for candidates in (masked, identical):
        if len(candidates) == 1:
            return candidates[0]
    stands_as_shown = [at for at, now in enumerate(edited) if _has_mask(now)] == masked
    if stands_as_shown and len(edited) >= len(shown):
        distances = {at: sum(1 for _ in changes(shown[at], item)) for at in masked}
        as_near = (shown[at] for at in masked if distances[at] <= distances[index])
        if all(same(original, shown[index]) for original in as_near):
            return index
    raise ValueError(_ITEM_UNCLEAR)


def _has_mask(value: Any) -> bool:
    return MASK in json.dumps(value, ensure_ascii=False)
