"""Ask a person at the terminal for their decision on a review."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from agents.terminal.keyboard import Keyboard
from approvals.core.reviews.decisions import Ballot
from approvals.models import Rejection, Review, ReviewKind, Verdict
from approvals.values.answers import MAY_BE_A_YES
from approvals.values.strict_json import parse_json
from approvals.values.text import as_text

_NUMBER = re.compile(r"-?\d*\.?\d+")
_ABORTED = "Aborted at the terminal."


class Prompts:
    def __init__(self, keyboard: Keyboard) -> None:
        self.keyboard, self.screen = keyboard, keyboard.screen

    def ballot_for(self, review: Review) -> Ballot:
        ask = {
            ReviewKind.BREAKPOINT: self._at_breakpoint,
            ReviewKind.QUESTION: self._at_question,
            ReviewKind.APPROVAL: self._at_approval,
            ReviewKind.OUTPUT: self._at_approval,
            ReviewKind.HANDOVER: self._at_handover,
            ReviewKind.UNKNOWN_OUTCOME: self._at_unknown_outcome,
            ReviewKind.RERUN: self._at_rerun,
        }[ReviewKind(review.kind)]
        if Verdict.SAME in review.verdicts and self.keyboard.is_terminal:
            self.screen.say("Is it the same as the earlier one, which then stands, or a new one?")
            if self.keyboard.choose("same", "new") == "same":
                return Ballot(Verdict.SAME, review.version)
        while (ballot := ask(review)) is None:
            pass  # they went back to the menu
        return ballot

    def confirms(self, amount: str) -> bool:
        self.screen.say(f"Confirm that you approve {amount}.")
        return self.keyboard.choose("yes", "no") == "yes"

    def _at_breakpoint(self, review: Review) -> Ballot | None:
        refusal = "abort" if review.rejection_cancels_run else "reject"
        match self.keyboard.choose("continue", "update", refusal):
            case "continue":
                return Ballot(Verdict.APPROVE, review.version)
            case "abort":
                return Ballot(Verdict.REJECT, review.version, _ABORTED)
            case "reject":
                return self._rejection(review)
        state = self._json_object("State keys to replace")
        return None if state is None else Ballot(Verdict.APPROVE, review.version, state=state)

    def _at_approval(self, review: Review) -> Ballot | None:
        options = [word for word in ("approve", "edit", "reject") if word in review.verdicts]
        # Answering goes by another word, since its first letter is taken.
        options += ["write a result"] if "answer" in review.verdicts else []
        match self.keyboard.choose(*options):
            case "approve":
                return Ballot(Verdict.APPROVE, review.version)
            case "reject":
                return self._rejection(review)
            case "edit":
                return self._edit(review)
        text = self.keyboard.line("What the agent gets instead of the tool's result: ")
        return Ballot(Verdict.ANSWER, review.version, answer=text) if text else None

    def _at_question(self, review: Review) -> Ballot | None:
        try:
            answer = read_answer(review, self.keyboard.text("> "))
        except ValueError as error:
            self.screen.warn(str(error))
            return None
        if self.keyboard.is_terminal and review.may_take_for_a_yes(answer):
            self.screen.warn(MAY_BE_A_YES)
            if self.keyboard.choose("send it anyway", "abort") == "abort":
                return Ballot(Verdict.REJECT, review.version, answer)
        return Ballot(Verdict.ANSWER, review.version, answer=answer)

    def _at_handover(self, review: Review) -> Ballot | None:
        if self.keyboard.choose("resolve", "abort") == "abort":
            return Ballot(Verdict.REJECT, review.version, _ABORTED)
        text = self.keyboard.line("How you resolved it: ")
        return Ballot(Verdict.ANSWER, review.version, answer=text) if text else None

    def _at_unknown_outcome(self, review: Review) -> Ballot:
        self.screen.say("Did it happen? After a no, it is tried once more.")
        choice = self.keyboard.choose("yes", "no", "abort")
        if choice == "abort":
            return Ballot(Verdict.REJECT, review.version, _ABORTED)
        return Ballot(Verdict.ANSWER, review.version, answer={"happened": choice == "yes"})

    def _at_rerun(self, review: Review) -> Ballot:
        self.screen.say("Start it again from its top? What it did before its pause is repeated.")
        if self.keyboard.choose("yes", "abort") == "abort":
            return Ballot(Verdict.REJECT, review.version, _ABORTED)
        return Ballot(Verdict.APPROVE, review.version)

    def _rejection(self, review: Review) -> Ballot | None:
        is_read = review.rejection in ("", Rejection.WITH_REASON)
        asked = "Why the run is stopped: " if review.rejection_cancels_run else "Reason: "
        reason = self.keyboard.line("Reason, which the agent reads: " if is_read else asked)
        return Ballot(Verdict.REJECT, review.version, reason) if reason else None

    def _edit(self, review: Review) -> Ballot | None:
        if review.kind == ReviewKind.OUTPUT:
            self.screen.say("Type the new text, then a line with only a full stop.")
            text = self.keyboard.lines_until(".")
            changed = {"text": text} if text else None
        else:
            changed = self._json_object("Arguments to replace before approving")
        if not changed:
            return None
        args = review.args | changed
        return Ballot(Verdict.APPROVE, review.version, args=args)

    def _json_object(self, what: str) -> dict[str, Any] | None:
        self.screen.say(f"{what}, as a JSON object. An empty line goes back.")
        while typed := self.keyboard.line("JSON: "):
            try:
                value = self._rest_of_json() if typed == "{" else parse_json(typed)
            except ValueError as error:
                self.screen.warn(str(error))
                continue
            if isinstance(value, dict):
                return value
            self.screen.warn('That is not a JSON object. Write it like {"key": "value"}.')
        return None

    def _rest_of_json(self) -> Any:
        """Pasted JSON spans lines. It ends once it is whole, or at an empty line."""
        lines = ["{"]
        while line := self.keyboard.line("  ... "):
            lines.append(line)
            with suppress(ValueError):
                return parse_json("\n".join(lines))
        return parse_json("\n".join(lines))


def is_numbered(review: Review) -> bool:
    """Not where a number could be the answer itself: 2 must not be taken for the second choice."""
    labels = (as_text(offer) for offer in review.buttons or review.choices or ())
    return not any(map(_NUMBER.fullmatch, labels))


def _as_number(text: str) -> Decimal | str:
    return Decimal(text) if _NUMBER.fullmatch(text) else text


def read_answer(review: Review, typed: str) -> Any:
    """Raises ValueError for what should be JSON and is not. The service checks the rest."""
    offered = [(as_text(choice), choice) for choice in review.choices or ()]
    offered = list(review.buttons.items()) or offered
    positions = enumerate(offered, start=1) if is_numbered(review) else ()
    numbered = [(str(number), value) for number, (_, value) in positions]
    for normal in (str, str.casefold, _as_number):
        for label, value in (*offered, *numbered):
            if normal(label.strip()) == normal(typed):
                return value
    if review.choices is not None or (review.schema or {}).get("type") == "string":
        return typed
    if review.schema:
        return parse_json(typed)
    if review.raised_by_graph and typed.startswith(("{", "[")):
        with suppress(ValueError):
            return parse_json(typed)
    return typed
