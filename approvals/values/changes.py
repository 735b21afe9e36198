"""Compare two JSON values path by path, and replay the difference."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

Path = tuple[str | int, ...]
Patch = list[dict[str, Any]]


@dataclass(frozen=True)
class Change:
    path: Path
    kind: Literal["added", "removed", "changed"]
    old: Any = None
    new: Any = None

    @property
    def place(self) -> str:
        return place(self.path)


def place(path: Iterable[str | int]) -> str:
    """`("rules", 0, "when")` becomes `rules[0].when`."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return "".join(parts).removeprefix(".")


def sentence_of(error: Mapping[str, Any]) -> str:
    """What one of Pydantic's errors says, without the value, which may be a secret."""
    return f"{error['msg'].removeprefix('Value error, ').rstrip('.')}."


def problem_in(error: Mapping[str, Any], *above: str) -> str:
    """The same, after its place."""
    return f"{place([*above, *error['loc']])}: {sentence_of(error)}".removeprefix(": ")


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each single value, with the keys that lead to it. A list's items share its keys."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from leaves(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, path)
    else:
        yield path, value


def same(left: Any, right: Any) -> bool:
    """Equality as JSON sees it: 1 equals 1.0, and does not equal true."""
    if left != right:
        return False
    if isinstance(left, dict):
        return all(same(value, right[key]) for key, value in left.items())
    if isinstance(left, list):
        return all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool)


def changes(old: Any, new: Any, path: Path = ()) -> Iterator[Change]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in new.items():
            if key in old:
                yield from changes(old[key], value, (*path, key))
            else:
                yield Change((*path, key), "added", new=value)
        for key in old:
            if key not in new:
                yield Change((*path, key), "removed", old=old[key])
    elif isinstance(old, list) and isinstance(new, list):
        yield from _list_changes(old, new, path)
    elif not same(old, new):
        yield Change(path, "changed", old, new)


def _list_changes(old: list[Any], new: list[Any], path: Path) -> Iterator[Change]:
    # Setting the common ends aside keeps one insertion from changing every later item.
    start, old_end, new_end = 0, len(old), len(new)
    while start < min(old_end, new_end) and same(old[start], new[start]):
        start += 1
    while start < min(old_end, new_end) and same(old[old_end - 1], new[new_end - 1]):
        old_end, new_end = old_end - 1, new_end - 1
    paired_end = min(old_end, new_end)
    for index in range(start, paired_end):
        yield from changes(old[index], new[index], (*path, index))
    for index in range(paired_end, new_end):
        yield Change((*path, index), "added", new=new[index])
    for index in reversed(range(paired_end, old_end)):
        yield Change((*path, index), "removed", old=old[index])


def make_patch(old: Any, new: Any) -> Patch:
    return [
        {"path": list(change.path), "kind": change.kind, "value": change.new}
        for change in changes(old, new)
    ]


def apply_patch(value: Any, patch: Patch) -> Any:
    """Returns the patched value. The one given is not touched."""
    for entry in patch:
        value = _apply(value, entry["path"], entry["kind"], entry["value"])
    return value


def _apply(value: Any, path: list[Any], kind: str, new: Any) -> Any:
    if not path:
        return new
    key, *rest = path
    value = value.copy()
    if rest:
        value[key] = _apply(value[key], rest, kind, new)
    elif kind == "removed":
        del value[key]
    elif kind == "added" and isinstance(value, list):
        value.insert(key, new)
    else:
        value[key] = new
    return value
