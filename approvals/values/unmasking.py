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
        real = dict(zip(shown, stored, strict=True))  # a key can be masked too
        if _has(MASK, [key for key in edited if key not in real]):
            raise ValueError(_MASK_CHANGED)
        return {
            real.get(key, key): _restored(item, stored.get(real.get(key)), shown.get(key))
            for key, item in edited.items()
        }
    if not _has(MASK, edited):
        return edited
    if not (isinstance(edited, list) and isinstance(shown, list) and _has(MASK, shown)):
        raise ValueError(_MASK_CHANGED)
    items = list(edited)
    for index, origin in origins(edited, shown, MASK).items():
        items[index] = _restored(edited[index], stored[origin], shown[origin])
    return items


def origins(edited: list[Any], shown: list[Any], mask: str) -> dict[int, int]:
    """For each edited item that has the mask in it, which of the shown items it used to be."""
    masked = [at for at, item in enumerate(shown) if _has(mask, item)]
    still_masked = [at for at, item in enumerate(edited) if _has(mask, item)] if masked else []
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


def _has(mask: str, value: Any) -> bool:
    return mask in json.dumps(value, ensure_ascii=False)
