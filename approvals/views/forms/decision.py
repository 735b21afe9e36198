"""Everything that can be typed on a review's page, and the ballot it amounts to."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from approvals.core.errors import Conflict, Invalid
from approvals.core.policies import active_policy, secret_names
from approvals.core.reviews.decisions import Ballot
from approvals.core.reviews.noticing import Noticed
from approvals.core.reviews.state_edits import editable_schema, why_state_is_fixed
from approvals.core.runs.steps import state_at
from approvals.models import Review, ReviewKind, User, Verdict
from approvals.values.answers import MAY_BE_A_YES
from approvals.values.conversation import conversation_in
from approvals.values.schemas import Schema
from approvals.values.secrets import has_reference
from approvals.values.text import label
from approvals.values.wording import choice_label
from approvals.views.forms.controls import ABSENT, unix_lines
from approvals.views.forms.fields import Field
from approvals.views.forms.grant import GrantForm
from approvals.views.forms.schema_form import SchemaForm, changed_controls, without_tick

_INDEX = re.compile("[0-9]{1,3}")
_ANSWERING = ("answer", "answer_anyway")
_DECIDING = ("approve", "confirm", "reject", "same", "respond", "always", "grant", *_ANSWERING)
_FREE_TEXT = {"type": "string", "contentMediaType": "text/plain"}


class UnclearRefusal(Conflict):
    """The page asks whether to stop the run instead, with the answer as the reason."""

    def __init__(self, answer: str) -> None:
        super().__init__(MAY_BE_A_YES)
        self.answer = answer


class DecisionForm:
    """`do` names the button that was pressed."""

    def __init__(self, review: Review, user: User, posted: Mapping[str, Any]) -> None:
        self.review, self.posted = review, posted
        self.do: str = posted.get("do", "")
        self.button, _, self.which = self.do.partition(":")
        self.reason, self.guidance = (unix_lines(posted.get(n, "")) for n in ("reason", "guidance"))
        self.saved_reason: str = posted.get("saved_reason", "")
        self.noticed = Noticed.parse(posted.get("noticed", ""))
        self.errors: dict[str, str] = {}
        self.secret_names = secret_names(review.agent) | review.run.secrets.names
        self.state_is_fixed = why_state_is_fixed(review)
        self.args = None
        if "edit" in review.verdicts:
            self.args = self._form("args", "Arguments", review.schema, review.args)
        self.state = self._state_form() if user.can_review and not self.state_is_fixed else None
        self.answer = self._answer_form() if "answer" in review.verdicts else None

    @cached_property
    def grant(self) -> GrantForm:
        """Only when asked for: it evaluates the policy, which an edit's preview has no need of."""
        return GrantForm(self.review, self.posted)

    @property
    def parts(self) -> list[SchemaForm]:
        return [part for part in (self.args, self.state, self.answer) if part]

    @property
    def faulty_edits(self) -> list[Field]:
        edits = [part for part in (self.args, self.state) if part]
        return [field for part in edits for _, field in part.root.walk(part.name) if field.error]

    @property
    def ready_answers(self) -> list[tuple[str, Any]]:
        choices = [(choice_label(choice), choice) for choice in self.review.choices or ()]
        return list(self.review.buttons.items()) or choices

    @property
    def typed(self) -> list[tuple[str, str]]:
        """For showing again once the form itself is gone."""
        fields = self._titled(dict(changed_controls(self.posted)))
        fields += [("Reason", self.reason), ("Note for the agent", self.guidance)]
        return [(name, text) for name, text in fields if text.strip()]

    @property
    def set_aside(self) -> list[tuple[str, str]]:
        """What was typed and has no place in the form as it now is."""
        return self._titled(self._not_taken())

    @property
    def can_approve(self) -> bool:
        return not {"approve", "edit"}.isdisjoint(self.review.verdicts)

    @property
    def decides(self) -> bool:
        """The other buttons only redraw the form."""
        return self.button in _DECIDING

    @property
    def confirmed_amount(self) -> str:
        return self.which if self.button == "confirm" else ""

    @property
    def grants(self) -> bool:
        """Whether the approval, or the one being confirmed, is to spare later reviews."""
        return self.do == "grant" or (self.button == "confirm" and "granting" in self.posted)

    @property
    def shows_a_secret(self) -> bool:
        return bool(self.review.run.secret_count) and has_reference(self.review.args)

    @property
    def version(self) -> int:
        try:
            return int(self.posted.get("version", ""))
        except ValueError:
            raise Invalid({"version": "The form does not say which version was seen."}) from None

    def edits(self) -> tuple[Any, dict[str, Any] | None]:
        """The arguments and the state keys. Each is None if it was left alone."""
        args = None
        if self.args and self.args.root.touched:
            args = _value_of(self.args)
            if not isinstance(args, dict):
                raise Invalid({"args": "The arguments must be a JSON object."})
            if self.review.kind == ReviewKind.OUTPUT and not str(args.get("text", "")).strip():
                raise Invalid({"args": "A draft cannot be empty. To refuse it, send it back."})
        return args, self._state_edit()

    def ballot(self) -> Ballot:
        reason = f"{self.saved_reason} {self.reason.strip()}"
        if self.do == "reject":
            return Ballot(Verdict.REJECT, self.version, reason)
        if self.do == "respond":  # the reason, for an agent that can be given it only as an answer
            if not reason.strip():
                raise Invalid({"reason": "Write what the agent should read."})
            return Ballot(Verdict.ANSWER, self.version, answer=reason.strip())
        if self.do == "same":
            return Ballot(Verdict.SAME, self.version)
        if self._not_taken():
            raise Conflict("Part of what you edited has changed, or cannot be edited now.")
        if self.button in _ANSWERING:
            state, answer = self._state_edit(), self._answer()
            if self.button == "answer" and self.review.may_take_for_a_yes(answer):
                raise UnclearRefusal(answer)
            return Ballot(Verdict.ANSWER, self.version, state=state, answer=answer)
        grant = self.grant.request() if self.grants else None
        return Ballot(Verdict.APPROVE, self.version, self.guidance, *self.edits(), grant=grant)

    def show_errors(self, errors: Mapping[str, str]) -> None:
        for place, message in errors.items():
            if not any(part.show_error(place, message) for part in self.parts):
                self.errors[place] = message

    def _not_taken(self) -> dict[str, str]:
        taken = {name for part in self.parts for name in part.taken}
        return {name: text for name, text in changed_controls(self.posted) if name not in taken}

    def _titled(self, changes: dict[str, str]) -> list[tuple[str, str]]:
        """After those that an earlier drawing of the form set aside."""
        earlier = {
            name.removeprefix("aside:"): unix_lines(text)
            for name, text in self.posted.items()
            if name.startswith("aside:")
        }
        return [*(earlier | {_title(name): text for name, text in changes.items()}).items()]

    def _state_form(self) -> SchemaForm:
        review, schema = self.review, editable_schema(self.review)
        state = state_at(review.run) | (review.state_edit or {})
        state = {key: value for key, value in state.items() if key in schema["properties"]}
        chats = {key: _chat_schema(value) for key, value in state.items() if _is_chat(value)}
        schema |= {"properties": schema["properties"] | chats, "required": [*state]}
        return self._form("state", "State", schema, state)

    def _answer_form(self) -> SchemaForm | None:
        review = self.review
        expected = review.expected_answer
        if review.choices is not None or (expected and not expected.takes_text):
            return None
        schema = review.schema if review.kind == ReviewKind.QUESTION else None
        return self._form("answer", review.rules.answer_title, schema or _FREE_TEXT, ABSENT)

    def _form(self, name: str, title: str, schema: Schema | None, value: Any) -> SchemaForm:
        # The state's keys are all listed as required, and an outcome's result is optional.
        takes_empty_text = name == "state" or self.review.kind == ReviewKind.UNKNOWN_OUTCOME
        money = self.review.action and self.review.action.money
        return SchemaForm(
            name,
            title,
            schema,
            value,
            self.posted,
            secret_names=self.secret_names,
            takes_empty_text=takes_empty_text,
            currency=money.currency if money else active_policy().currency,
        )

    def _state_edit(self) -> dict[str, Any] | None:
        if self.state is None:
            return None
        _value_of(self.state)
        edited = (f for f in self.state.root.children if f.touched and f.value is not ABSENT)
        return {field.key: field.value for field in edited} or None

    def _answer(self) -> Any:
        ready = {str(index): value for index, (_, value) in enumerate(self.ready_answers)}
        if self.which in ready:
            return ready[self.which]
        if self.answer is None:
            raise Invalid({"answer": "Choose one of the answers."})
        typed = self.answer.root.value
        if self.review.kind == ReviewKind.UNKNOWN_OUTCOME and self.which in ("happened", "did_not"):
            has_result = self.which == "happened" and typed not in (ABSENT, "")
            return {"happened": self.which == "happened"} | (
                {"result": typed} if has_result else {}
            )
        _value_of(self.answer)
        if (answer := self.answer.root.as_shown()) in (ABSENT, ""):
            raise Invalid({"answer": "This is required."})
        expected = self.review.expected_answer
        is_under_key = expected and expected.key and isinstance(answer, str)
        return {expected.key: answer} if expected and is_under_key else answer


def _title(name: str) -> str:
    """`state.notes.0` becomes `State · Notes 1`."""
    form, *keys = without_tick(name).split(".")
    if form == "args":
        form = "" if keys else "arguments"
    steps = (f" {int(k) + 1}" if _INDEX.fullmatch(k) else f" · {label(unquote(k))}" for k in keys)
    return (label(form) + "".join(steps)).removeprefix(" · ")


def _is_chat(value: Any) -> bool:
    is_list = isinstance(value, list) and all(isinstance(m, dict) and "content" in m for m in value)
    return is_list and 0 < len(conversation_in(value)) == len(value)


def _chat_schema(messages: list[dict[str, Any]]) -> Schema:
    """Who said what. A message's ids and metadata stay as they are, out of sight."""
    speaker = {"type": {"enum": ["human", "ai", "system"]}}
    if "role" in messages[0]:
        speaker = {"role": {"enum": ["user", "assistant", "system"]}}
    properties = speaker | {"content": {"type": "string"}}
    message = {"properties": properties, "required": [*properties], "additionalProperties": False}
    return {"type": "array", "items": message | {"type": "object"}}


def _value_of(form: SchemaForm) -> Any:
    if form.errors:
        raise Invalid(form.errors)
    return form.root.value
