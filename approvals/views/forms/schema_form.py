"""A form made from a JSON Schema and a value.

Each control is posted with a digest of the text it first showed. One that nobody touched keeps
the stored value exactly, even if a colleague has changed that value since the page was opened.
An edit of a list, JSON or long text is not taken once that value has changed: it would land on
another item, or undo the change.
"""

from collections.abc import Iterator, Mapping
from hashlib import sha256
from itertools import count
from typing import Any
from urllib.parse import quote

from approvals.values.schemas import Schema, item_at, without_null
from approvals.values.wording import label_of
from approvals.views.forms.controls import (
    ABSENT,
    Control,
    control_for,
    from_text,
    options_for,
    to_text,
    unix_lines,
)
from approvals.views.forms.fields import Field, mark_secrets

# Past these, a value is edited as JSON; past the last, only once someone asks for it.
DEEPEST = 4
MOST_PARTS = 40
LONGEST_UNASKED = 20_000


class SchemaForm:
    def __init__(
        self,
        name: str,
        title: str,
        schema: Schema | None,
        value: Any,
        posted: Mapping[str, Any],
        *,
        secret_names: frozenset[str] = frozenset(),
        takes_empty_text: bool = False,
        currency: str = "USD",
    ) -> None:
        self.name, self.schema, self.posted = name, schema or {}, posted
        self.takes_empty_text = takes_empty_text  # even where a key is required
        self.currency = currency  # whose sign a number may bear
        self.taken: set[str] = set()  # the posted names that found their field
        self.root = self._field(name, name, self.schema, value, required=True, depth=0)
        self.root.label = title
        if posted.get("do") == f"json:{name}" and not self.errors:
            self.root = self._as_json(value)
            self.root.focus()
        mark_secrets(self.root, secret_names, self.schema)

    @property
    def errors(self) -> dict[str, str]:
        return {place: f.error for place, f in self.root.walk(self.name) if f.error}

    @property
    def is_in_use(self) -> bool:
        """Whether to draw it unfolded."""
        pressed = self.posted.get("do", "").partition(":")[2]
        return self.root.touched or bool(self.errors) or pressed.split(".")[0] == self.name

    def show_error(self, place: str, message: str) -> bool:
        """Beside the field at this place, or the nearest one around it. False if it is not ours."""
        around = [
            (own, found)
            for own, found in self.root.walk(self.name)
            if place == own or place.startswith((f"{own}.", f"{own}["))
        ]
        if around:
            own, found = around[-1]
            found.error = message if own == place else f"{place[len(own) :].lstrip('.')}: {message}"
        return bool(around)

    def _field(
        self, name: str, key: str, schema: Any, value: Any, *, required: bool, depth: int
    ) -> Field:
        schema, nullable = without_null(schema, self.schema)
        default = schema.get("default", ABSENT)
        shown = default if value is ABSENT else value
        control = self._control(name, key, schema, shown, depth)
        made = Field(name, key, label_of(key, schema), control, value, schema=schema)
        made.help, made.if_left = str(schema.get("description", "")), default
        made.is_included = self._is_ticked(f"include:{name}")
        if required and default is ABSENT:
            made.if_left = None if nullable else {"list": [], "object": {}}.get(control, ABSENT)
        written_as = "json" if control == "list" else control
        initial = "" if control == "object" else to_text(written_as, shown)
        made.was = _digest(initial)
        if control in ("list", "json", "text"):
            self._drop_if_stale(made)
        if control == "object":
            self._fill_object(made, schema, shown, depth)
        elif control == "list":
            self._fill_list(made, schema, shown, depth)
        else:
            needs_text = required and default is ABSENT and not self.takes_empty_text
            # Leaving it out would bring its default back, unseen.
            required = required or not (nullable or default is ABSENT or default is None)
            if control == "choice":
                made.options = options_for(schema, shown, may_be_empty=nullable or not required)
            is_text = control in ("line", "text")
            blank = None if nullable else "" if is_text and required and not needs_text else ABSENT
            self._fill_control(made, initial, blank, required=required)
        if made.is_included and made.value is ABSENT and not made.touched:
            made.value, made.touched = default, default is not ABSENT
        pressed = self.posted.get("do")
        if pressed == f"add:{name}" and made.children:
            made.children[-1].focus()
        elif pressed == f"open:{name}" or (pressed == f"json:{name}" and not depth):
            made.focus()
        return made

    def _is_ticked(self, name: str) -> bool:
        if name in self.posted:
            self.taken.add(name)
        return name in self.posted

    def _drop_if_stale(self, made: Field) -> None:
        if self.posted.get(f"was:{made.name}", made.was) != made.was:
            self.posted = {
                key: text
                for key, text in self.posted.items()
                if not _is_within(without_tick(key), made.name)
            }

    def _control(self, name: str, key: str, schema: Schema, value: Any, depth: int) -> Control:
        if f"json:{name}" in self.posted:
            return "json"
        control = control_for(key, schema, value)
        parts = value if isinstance(value, dict | list) else ()
        if control == "object" and not (parts or schema.get("properties")):
            return "json"
        if control == "list" and "prefixItems" in schema and not parts:
            return "json"  # a tuple is not built by adding items
        if control == "list":
            item = without_null(item_at(0, schema), self.schema)[0]
            if control_for("", item, next(iter(parts), ABSENT)) == "json":
                return "json"
        too_much = depth >= DEEPEST or (depth > 0 and len(parts) > MOST_PARTS)
        return "json" if control in ("object", "list") and too_much else control

    def _fill_control(self, made: Field, initial: str, blank: Any, *, required: bool) -> None:
        made.text = initial
        if made.name not in self.posted:
            if len(initial) > LONGEST_UNASKED and self.posted.get("do") != f"open:{made.name}":
                made.control = "folded"
            return
        self.taken.add(made.name)
        typed = unix_lines(self.posted[made.name])
        if _digest(typed) == self.posted.get(f"was:{made.name}", made.was):
            return
        made.text, made.touched = typed, True
        try:
            made.value = from_text(made.control, typed, self.currency) if typed.strip() else blank
        except ValueError as error:
            made.error = str(error)
        if made.value is ABSENT and required and not made.error:
            made.error = "This is required."

    def _fill_object(self, made: Field, schema: Schema, shown: Any, depth: int) -> None:
        held = shown if isinstance(shown, dict) else {}
        properties = schema.get("properties", {})
        is_closed = schema.get("additionalProperties") is False
        for key in properties if is_closed else properties | held:
            name = f"{made.name}.{quote(key, errors='backslashreplace').replace('.', '%2E')}"
            part = properties.get(key, schema.get("additionalProperties"))
            required = key in schema.get("required", ())
            made.children.append(
                self._field(
                    name, key, part, held.get(key, ABSENT), required=required, depth=depth + 1
                )
            )
        touched = {child.key: child.value for child in made.children if child.touched}
        if touched or made.is_included:
            made.value = {k: v for k, v in (held | touched).items() if v is not ABSENT}
            made.touched = True
            if depth and not isinstance(shown, dict):
                made.value = made.as_shown()

    def _fill_list(self, made: Field, schema: Schema, shown: Any, depth: int) -> None:
        """Unless the list is full, the last item is an empty one. Filling that in adds it."""
        held = shown if isinstance(shown, list) else []
        undeclared = {"type": "string"} if _all_text(held) else {}
        most = schema.get("maxItems")
        for index in count():
            is_full = isinstance(most, int) and index >= max(most, len(held))
            if is_full and not self._was_posted(f"{made.name}.{index}"):
                break
            part = item_at(index, schema) or undeclared
            value, name = held[index] if index < len(held) else ABSENT, f"{made.name}.{index}"
            item = self._field(name, "", part, value, required=False, depth=depth + 1)
            item.label, item.in_list = f"{made.label} {index + 1}", True
            item.is_spare = value is ABSENT and not item.touched
            emptied = item.value is ABSENT and not (item.is_spare or item.error)
            item.removed = self._is_ticked(f"remove:{name}") or emptied
            made.children.append(item)
            if item.is_spare and not self._was_posted(f"{made.name}.{index + 1}"):
                break
        if any(item.touched or item.removed for item in made.children):
            made.value = [item.value for item in made.kept]
            made.touched = True

    def _was_posted(self, name: str) -> bool:
        return any(_is_within(without_tick(key), name) for key in self.posted)

    def _as_json(self, stored: Any) -> Field:
        root = self.root
        text = to_text("json", root.as_shown() if stored is ABSENT else root.value)
        if stored is ABSENT:
            stored = without_null(self.schema, self.schema)[0].get("default", ABSENT)
        was = _digest(to_text("json", stored))
        return Field(
            root.name,
            root.key,
            root.label,
            "json",
            root.value,
            "",
            text,
            was,
            touched=root.touched,
            schema=self.schema,
        )


def changed_controls(posted: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The posted name of each control that someone changed, and what they made of it."""
    for name in posted:
        text = unix_lines(posted[name])
        if name != without_tick(name):
            yield name, "(removed)" if name.startswith("remove:") else "(added)"
        elif posted.get(f"was:{name}") not in (None, _digest(text)):
            yield name, text if text.strip() else "(emptied)"


def without_tick(name: str) -> str:
    """The field that a checkbox is about."""
    return name.removeprefix("remove:").removeprefix("include:")


def _is_within(key: str, name: str) -> bool:
    return key == name or key.startswith(f"{name}.")


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]


def _all_text(values: list[Any]) -> bool:
    return all(isinstance(value, str) for value in values)
