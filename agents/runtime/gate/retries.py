"""Tell a retry of a failed call from a new call.

A payment that timed out may have gone through, and `.with_retry()` would then pay again. So the
repeat gets the failed call's idempotency key. It is still an action of its own, because a replayed
node must meet the same outcomes in the same order.
"""

from dataclasses import dataclass
from uuid import UUID

from agents.sdk.call_identity.digests import Entry
from agents.sdk.host import CallSite, ToolUse
from approvals.models import Action
from approvals.values.changes import same


@dataclass
class _Failure:
    error: Exception
    site: CallSite
    # Its caller went on to another call or to a person, perhaps to do the job another way.
    was_handled: bool = False

    @property
    def spot(self) -> object:
        return self.site.visit, self.site.caller.action


class Failures:
    def __init__(self) -> None:
        self._by_action: dict[UUID, _Failure] = {}

    def add(self, action: UUID, site: CallSite, error: Exception) -> None:
        self._by_action[action] = _Failure(error, site)

    def replayed(self, action: UUID, site: CallSite, stored: Exception) -> Exception:
        """The original, if it is still at hand."""
        failure = self._by_action.setdefault(action, _Failure(stored, site))
        failure.site = site
        return failure.error

    def note_going_on(self, site: CallSite) -> None:
        for failure in self._by_action.values():
            is_below = site.visit.namespace.startswith(f"{failure.site.visit.namespace}|")
            failure.was_handled |= is_below or failure.site.caller is site.caller

    def is_retried(self, action: UUID, use: ToolUse) -> bool:
        """Whether the graph is retrying this action, and not just replaying its failure."""
        failure = self._by_action.get(action)
        # Only a retry makes a model's call twice, even one that let no error out in between.
        if use.from_model and failure and failure.site.caller is use.site.caller:
            return True
        return action in self.behind(*use.site.escaped)

    def _is_unhandled(self, action: UUID) -> bool:
        return not self._by_action[action].was_handled

    def behind(self, *errors: BaseException | None) -> set[UUID]:
        """The actions that these errors came from, and those that failed beside them."""
        found = {action for error in errors for action in self._in_chain_of(error)}
        spots = {self._by_action[action].spot for action in found}
        beside = (pk for pk, failure in self._by_action.items() if failure.spot in spots)
        return found | set(filter(self._is_unhandled, beside))

    def _in_chain_of(self, error: BaseException | None) -> set[UUID]:
        found: set[UUID] = set()
        is_the_cause = True  # and not only what was being handled at the time
        while error is not None:
            raisers = {pk for pk, failure in self._by_action.items() if failure.error is error}
            found |= raisers if is_the_cause else set(filter(self._is_unhandled, raisers))
            is_the_cause &= error.__cause__ is not None
            error = error.__cause__ or error.__context__
        return found


def note_failure(action: Action, entry: Entry, use: ToolUse) -> None:
    if action.idempotent:
        use.site.caller.failed[key_for(action, entry)] = [action.tool, action.real_args]


def note_going_on(action: Action, entry: Entry, use: ToolUse) -> None:
    """After something else, such as a top-up, an equal call is a new attempt and not a retry."""
    failed = use.site.caller.failed
    for key, (tool, _) in list(failed.items()):
        if key == key_for(action, entry) or not (tool == use.tool or entry.is_harmless):
            del failed[key]


def failed_key(use: ToolUse) -> str:
    failed = use.site.caller.failed.items()
    return next((key for key, call in failed if same(call, [use.tool, use.args])), "")


def key_for(action: Action, entry: Entry) -> str:
    return entry.id if action.was_edited else entry.identity.earlier_key or entry.id
