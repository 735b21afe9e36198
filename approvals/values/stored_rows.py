"""Hide secrets in rows that are already stored. A migration does this too, with its own models."""

from collections.abc import Iterable, Iterator
from typing import Any

from approvals.values.changes import apply_patch
from approvals.values.secrets import Secrets


def hide_in_row(row: Any, paths: str, secrets: Secrets, **how: Any) -> list[str]:
    """Returns the fields that have changed, unsaved.

    A path is a field, or a key inside one, as in `before.args`. After `.*` keys are not data.
    """

    def hidden(value: Any, keys: list[str]) -> Any:
        if keys in ([], ["*"]):
            return secrets.hide(value, by_name=not keys, find_cards=False, **how)
        has_key = isinstance(value, dict) and keys[0] in value
        return value | {keys[0]: hidden(value[keys[0]], keys[1:])} if has_key else value

    changed = []
    for field, *keys in (path.split(".") for path in paths.split()):
        if (new := hidden(getattr(row, field), keys)) != getattr(row, field):
            setattr(row, field, new)
            changed.append(field)
    return changed


def hide_in_steps(steps: Iterable[Any], secrets: Secrets, **how: Any) -> Iterator[Any]:
    """Give them run by run, in order. Yields those whose patch has changed, unsaved."""
    state: Any = {}
    for step in steps:
        state = apply_patch(state if step.number else {}, step.patch)
        if (patch := secrets.hide_patch(step.patch, state, find_cards=False, **how)) != step.patch:
            step.patch = patch
            yield step
