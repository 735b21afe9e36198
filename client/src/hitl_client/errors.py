from collections.abc import Collection, Iterable


class ActionRejected(Exception):
    """The tool did not run. As text, this is what a model should read.

    `status` is `rejected`, `denied`, `expired`, `cancelled`, `timeout`, `invalid_edit` or
    `claimed_elsewhere`.
    """

    def __init__(self, tool: str, reason: str, status: str = "rejected") -> None:
        super().__init__(tool, reason, status)
        self.tool, self.reason, self.status = tool, reason, status

    def __str__(self) -> str:
        return f"Rejected: {self.tool} did not run. Reason: {self.reason}"


class SiteError(Exception):
    """The site could not be reached, or gave no verdict. The tool did not run."""

    def __init__(self, message: str, status_code: int | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code


class SiteUnavailable(SiteError):
    """It stayed unreachable, or busy."""


class UnreviewableTool(Exception):
    """An agent has a tool whose calls the adapter cannot hold back."""


def refuse_unreviewable(names: Iterable[str], allowed: Collection[str]) -> None:
    if refused := sorted(set(names) - set(allowed)):
        raise UnreviewableTool(
            f"Calls to {', '.join(refused)} cannot be held for review. Use a function tool "
            f"instead, or let them run with no review by passing unreviewed={refused}."
        )


def cause_of(problem: str | Exception) -> str:
    """Pydantic's own text runs to several lines, and quotes values that may be secrets."""
    if hasattr(problem, "errors"):
        first = problem.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
    return str(problem).rstrip(".")


def invalid_edit(tool: str, problem: str | Exception) -> ActionRejected:
    reason = f"The reviewer's edit does not fit the tool: {cause_of(problem)}."
    return ActionRejected(tool, reason, "invalid_edit")
