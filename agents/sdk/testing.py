"""A stand-in for the whole review process, for users' unit tests."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

from agents.internals.hooks import install_hooks
from agents.sdk.host import ActionRejected, Consultation, Ending, Permit, ToolUse, open_gate


@contextmanager
def simulated_reviewer(
    *,
    reject: Mapping[str, str] | None = None,
    edit: Mapping[str, Mapping[str, Any]] | None = None,
    answers: Iterable[Any] = (),
) -> Iterator[list[tuple[str, dict[str, Any]]]]:
    """Run guarded tools in a test, with no server. Yields the `(tool, args)` calls proposed.

    Every call is approved and really runs, unless `reject` maps its tool to a reason. `edit` maps
    a tool to arguments to replace. `answers` go, in order, to `ask`, `hand_over` and
    `review_output`, which accepts the draft once they run out.
    """
    reviewer = _Reviewer(reject or {}, edit or {}, list(answers))
    install_hooks()
    with open_gate(reviewer):
        yield reviewer.calls


class _Reviewer:
    def __init__(
        self, reject: Mapping[str, str], edit: Mapping[str, Mapping[str, Any]], answers: list[Any]
    ) -> None:
        self.reject, self.edit, self.answers = reject, edit, answers
        self.calls: list[tuple[str, dict[str, Any]]] = []

    def admit(self, use: ToolUse) -> Permit:
        self.calls.append((use.tool, use.args))
        if use.tool in self.reject:
            raise ActionRejected(self.reject[use.tool])
        args = {**use.args, **self.edit.get(use.tool, {})}
        return Permit(str(uuid4()), args)

    def consult(self, consultation: Consultation) -> Any:
        if not self.answers and consultation.kind == "output":
            return consultation.text
        if not self.answers:
            raise AssertionError(f"simulated_reviewer has no answer left for {consultation.text!r}")
        answer = self.answers.pop(0)
        if isinstance(answer, ActionRejected):
            raise answer
        return answer

    def report(self, permit: Permit, ending: Ending) -> None:
        """Nothing is replayed in a simulation, so nothing is recorded."""
        if ending.paused_in:
            self.calls.pop()  # it is proposed again when the graph resumes
