"""A client that sends a conversation back sends its secrets as it read them: masked."""

from typing import Any

from approvals.values.changes import Path, place
from approvals.values.secrets import RAISED_DIGITS, Secrets, has_reference
from approvals.values.text import as_text

# A stream may have numbered the references in another order than they are stored in.
_WITHOUT_NUMBERS = dict.fromkeys(map(ord, RAISED_DIGITS))


class ChangedAroundSecret(ValueError):
    """A masked secret was moved or edited. The message is its path."""


def with_secrets_back(sent: Any, stored: Any, secrets: Secrets, path: Path = ()) -> Any:
    """Where `sent` is as `stored` was. In anything new, what looks like a mask is only text."""
    if not (has_reference(sent) and has_reference(stored)):
        return sent
    if _is_same(sent, stored):
        return secrets.reveal(stored)
    if isinstance(sent, dict) and isinstance(stored, dict):
        return {
            key: with_secrets_back(value, stored.get(key), secrets, (*path, key))
            for key, value in sent.items()
        }
    if isinstance(sent, list) and isinstance(stored, list):
        known = {_name_of(item): item for item in stored if has_reference(item)}
        return [
            with_secrets_back(item, known.get(_name_of(item)), secrets, (*path, at))
            for at, item in enumerate(sent)
        ]
    raise ChangedAroundSecret(place(path))


def _name_of(item: Any) -> str:
    has_id = isinstance(item, dict) and item.get("id")
    return f"id {item['id']}" if has_id else _text_of(item)


def _is_same(left: Any, right: Any) -> bool:
    return _text_of(left) == _text_of(right)


def _text_of(value: Any) -> str:
    return as_text(value).translate(_WITHOUT_NUMBERS)
