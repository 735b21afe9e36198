"""Hide secrets in a row or a step. A migration does this too, with its own models."""

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import getitem, ne
from typing import Any

from approvals.values.changes import Patch, apply_patch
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
    """Give them in order, with their run's `continues`. Yields those that changed, unsaved."""
    state: Any = {}
    for step in steps:
        goes_on = step.number or getattr(step, "continues", False)
        state = apply_patch(state if goes_on else {}, step.patch)
        if (patch := hide_patch(secrets, step.patch, state, find_cards=False, **how)) != step.patch:
            step.patch = patch
            yield step


def hide_patch(
    secrets: Secrets, patch: Patch, state: Any, names: Iterable[str] = (), **how: Any
) -> Patch:
    """Hide the secrets in a step's patch. `state` is what the patch leads to.

    A secret object is stored as one reference, so a change to `card.number` cannot be applied
    inside it, and replaces all of `card`. Nor can a path hold a secret key, whose reference may
    differ from the stored one.
    """
    names = secrets.names.union(names)
    patch = _cut(patch, state, ([key in names for key in (None, *c["path"])] for c in patch))
    while True:
        nested = secrets.hide([_nested(c["path"], c["value"]) for c in patch], names, **how)
        hidden = [c | _unnested(n, len(c["path"])) for c, n in zip(patch, nested, strict=True)]
        moved = [[*map(ne, a["path"], b["path"])] for a, b in zip(patch, hidden, strict=True)]
        if not any(map(any, moved)):
            return hidden
        patch = _cut(patch, state, moved)


def _cut(patch: Patch, state: Any, stops: Iterable[list[bool]]) -> Patch:
    """Shorten each path to just before its first key marked True, and replace all that is there."""
    paths = (tuple(change["path"]) for change in patch)
    cuts = {
        path[: at.index(True)]
        for path, at in zip(paths, stops, strict=True)
        if any(at[: len(path)])
    }
    whole = [
        {"path": [*path], "kind": "changed", "value": reduce(getitem, path, state)}
        for path in sorted(cuts, key=str)
    ]
    inside = (
        any(tuple(c["path"][:n]) in cuts for n in range(len(c["path"]))) for c in (*whole, *patch)
    )
    return [
        change for change, is_inside in zip((*whole, *patch), inside, strict=True) if not is_inside
    ]


def _nested(path: list[Any], value: Any) -> Any:
    return {path[0]: _nested(path[1:], value)} if path else value


def _unnested(value: Any, depth: int) -> dict[str, Any]:
    path = []
    for _ in range(depth):
        ((key, value),) = value.items()
        path.append(key)
    return {"path": path, "value": value}
