"""The policy's entries and their differences, in an admin's words."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from difflib import SequenceMatcher
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo

from approvals.policy.assessment import Approvers
from approvals.policy.conditions import conditions_in
from approvals.policy.document import Policy
from approvals.policy.entries import ROW_SECTIONS, RULE_ORDER, Entries, differences, locate
from approvals.policy.exemptions import noun_for
from approvals.policy.validation import Problem
from approvals.policy.vocabulary import Period
from approvals.values.changes import same
from approvals.values.money import Money
from approvals.values.text import as_text, label, period

EFFECTS = {
    "quick": "Ask for at least a quick review",
    "full": "Ask for a full review",
    "deny": "Refuse it",
    "exempt-auto": "Exempt it, so that it runs alone",
    "exempt-quick": "Exempt it from a full review, so that a quick one will do",
}


_THEN = {
    "quick": "ask for at least a quick review",
    "full": "ask for a full review",
    "deny": "refuse it",
    "exempt-auto": "let it run alone",
    "exempt-quick": "let a quick review do",
}


def _settings() -> Iterator[tuple[str, FieldInfo]]:
    for name, field in Policy.model_fields.items():
        if isinstance(field.default, BaseModel):
            inner = type(field.default).model_fields
            yield from ((f"{name}.{key}", inner[key]) for key in inner)
        elif name not in ROW_SECTIONS:
            yield name, field


SETTINGS = dict(_settings())


@dataclass(frozen=True)
class DiffRow:
    key: str
    label: str
    note: str
    # What differs, by the name of the part. A number or a list is one part, with no name.
    before: dict[str, str]
    after: dict[str, str]
    author: str


def title_of(key: str) -> str:
    if key == RULE_ORDER:
        return "Order of the rules"
    section, _, name = key.partition(".")
    if section in ROW_SECTIONS:
        return f"{label(section).removesuffix('s')} {name}"
    return SETTINGS[key].title or label(name or section)


def effect_of(rule: dict[str, Any]) -> str:
    return f"exempt-{rule['then']}" if rule.get("exempt") else str(rule["then"])


def cap_in_words(cap: dict[str, Any], currency: str) -> str:
    total, each = Money(Decimal(str(cap["total"])), currency), noun_for(cap["per"]) or cap["per"]
    return f"{total} for each {each} within {period_in_words(cap['within'])}"


def period_in_words(written: str) -> str:
    return period(TypeAdapter(Period).validate_python(written))


def sentence_of(rule: dict[str, Any], currency: str) -> str:
    """The whole rule, read back."""
    when = conditions_in(rule["when"]) or "its expression is true"
    then = _THEN[effect_of(rule)]
    if rule.get("approvals", 1) > 1 or rule.get("group"):
        then += f" by {Approvers(rule.get('approvals', 1), rule.get('group'))}"
    if rule.get("independent"):
        then += ", not by whoever asked for the run"
    if rule.get("cap"):
        then += f", up to {cap_in_words(rule['cap'], currency)}"
    return f"When {when}: {then}."


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(as_text, value)) or "none"
    return "" if value is None else as_text(value)


def summary(value: Any, currency: str) -> str:
    if isinstance(value, dict) and value:
        return "; ".join(f"{part}: {shown(item)}" for part, item in _parts(value, currency).items())
    return shown(value) or "nothing"


def diff_rows(old: Entries, new: Entries, author_of: Callable[[str], str]) -> list[DiffRow]:
    rows = []
    for key, was, now in differences(old, new):
        if key in SETTINGS or key == RULE_ORDER:
            note, before, after = "", _setting(key, was), _setting(key, now)
        else:
            note = "added" if was is None else "removed" if now is None else ""
            before = _parts(was or {}, old["currency"])
            after = _parts(now or {}, new["currency"])
        if "procedure" in before and "procedure" in after:
            before["procedure"], after["procedure"] = _changed_lines(was, now)
        sides = _differing(before, after), _differing(after, before)
        rows.append(DiffRow(key, title_of(key), note, *sides, author_of(key)))
    return rows


def _changed_lines(was: dict[str, Any], now: dict[str, Any]) -> tuple[str | None, str | None]:
    """A procedure is pages long, and one changed word must not be lost in them."""
    old, new = was["procedure"].split("\n"), now["procedure"].split("\n")
    edits = [e for e in SequenceMatcher(None, old, new).get_opcodes() if e[0] != "equal"]
    gone = "\n".join(line for _, start, end, _, _ in edits for line in old[start:end])
    come = "\n".join(line for _, _, _, start, end in edits for line in new[start:end])
    return (gone or None, come or None) if gone != come or not edits else (gone, f"{come} (moved)")


def _setting(key: str, value: Any) -> dict[str, Any]:
    if key in SETTINGS and SETTINGS[key].annotation is timedelta:
        return {"": period_in_words(value)}
    return value if isinstance(value, dict) else {"": value}


def _differing(parts: dict[str, Any], others: dict[str, Any]) -> dict[str, str]:
    return {
        label(part): shown(value)
        for part, value in parts.items()
        if value is not None and not same(value, others.get(part))
    }


def explain(problems: Iterable[Problem], entries: Entries) -> list[str]:
    """Each problem, with the tool, rule or number that it is about."""
    lines = []
    for problem in problems:
        key, _ = locate(problem.path, entries)
        named = key in SETTINGS or (key.partition(".")[0] in ROW_SECTIONS and "." in key)
        lines.append(f"{title_of(key)}: {problem.cause}" if named else _with_titles(problem))
    return lines


def _with_titles(problem: Problem) -> str:
    """A cause that names the keys of a section, with their labels in place of them."""
    cause = problem.cause
    for key in sorted(SETTINGS, key=len, reverse=True):
        section, _, name = key.partition(".")
        if (section,) == problem.path and "_" in name:
            cause = cause.replace(name, f"“{title_of(key)}”")
    return cause


def _parts(row: dict[str, Any], currency: str) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    for name, value in row.items():
        if name == "when" and (conditions := conditions_in(value)):
            parts |= {"when": str(conditions), "expression": value}
        elif name == "then":
            parts[name] = EFFECTS[effect_of(row)]
        elif name == "cap":
            parts[name] = cap_in_words(value, currency)
        elif name == "grants":
            total = Money(Decimal(str(value.get("total", 0))), currency)
            each = f", for the same {value['per']}" if value.get("per") else ""
            reach = f"up to {total}" if total.amount else "only calls with no cost"
            parts[name] = f"{reach}, for at most {period_in_words(value['within'])}{each}"
        elif name == "breakpoint" and value:
            parts |= {f"{name} {inner}": item for inner, item in value.items()}
        elif name != "exempt":  # the effect says that
            parts[name] = value
    return parts
