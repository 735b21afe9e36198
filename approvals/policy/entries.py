"""A policy as a flat set of entries: one for each number, tool, rule and agent.

The entry is the unit that a draft changes, and that two admins can disagree about.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from approvals.policy.document import Policy
from approvals.values.changes import Path, same

ROW_SECTIONS = ("agents", "tools", "rules")
RULE_ORDER = "rules"

# By key, such as `thresholds.auto_below` or `rules.large-refund`. None means absent.
Entries = Mapping[str, Any]


def entries_of(policy: Policy) -> dict[str, Any]:
    document = policy.to_json()
    document["rules"] = {rule.pop("name"): rule for rule in document["rules"]}
    entries: dict[str, Any] = {}
    for section, value in document.items():
        if isinstance(value, dict) and section != "rates":
            entries |= {f"{section}.{name}": item for name, item in value.items()}
        else:
            entries[section] = value
    return entries


def document_of(entries: Entries) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for key, value in entries.items():
        section, _, name = key.partition(".")
        if value is None:
            continue
        if section == "rules":
            document.setdefault(section, []).append({"name": name, **value})
        elif name:
            document.setdefault(section, {})[name] = value
        else:
            document[section] = value
    return document


def rows_of(entries: Entries, section: str) -> dict[str, Any]:
    prefix = f"{section}."
    return {
        key.removeprefix(prefix): value
        for key, value in entries.items()
        if key.startswith(prefix) and value is not None
    }


def locate(path: Path, entries: Entries) -> tuple[str, Path]:
    """A place in the document, as an entry's key and the place within that entry."""
    if len(path) < 2 or path[0] in ("compliance", "rates"):
        return str(path[0]) if path else "", ()
    section, name, *within = path
    if isinstance(name, int):
        name = list(rows_of(entries, "rules"))[name]
    return f"{section}.{name}", tuple(within)


def differences(old: Entries, new: Entries) -> Iterator[tuple[str, Any, Any]]:
    """Each key that differs, with its old value and its new one."""
    for key in {**new, **old}:
        if not same(old.get(key), new.get(key)):
            yield key, old.get(key), new.get(key)
    # Where two exemptions match, the first one applies.
    old_rules, new_rules = rows_of(old, "rules"), rows_of(new, "rules")
    before = [name for name in old_rules if name in new_rules]
    after = [name for name in new_rules if name in old_rules]
    if before != after:
        yield RULE_ORDER, before, after
