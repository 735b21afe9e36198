"""The errors that guarded tools have raised in one call of a graph, and which were dealt with."""

from dataclasses import dataclass
from uuid import UUID

from agents.gate.host import Place, ToolUse


@dataclass
class _Failure:
    error: Exception
    place: Place
    # Its caller went on to another call or to a person, perhaps to do the job another way.
    was_handled: bool = False

    @property
    def spot(self) -> object:
        return self.place.visit, self.place.caller.action


class Failures:
    def __init__(self) -> None:
        self._by_action: dict[UUID, _Failure] = {}

    def add(self, action: UUID, place: Place, error: Exception) -> None:
        self._by_action[action] = _Failure(error, place)

    def replayed(self, action: UUID, place: Place, stored: Exception) -> Exception:
        """The original, if it is still at hand."""
        failure = self._by_action.setdefault(action, _Failure(stored, place))
        failure.place = place
        return failure.error

    def note_going_on(self, place: Place) -> None:
        for failure in self._by_action.values():
            is_below = place.visit.namespace.startswith(f"{failure.place.visit.namespace}|")
            failure.was_handled |= is_below or failure.place.caller is place.caller

    def is_retried(self, action: UUID, use: ToolUse) -> bool:
        """Rather than met again on the way to something else that failed."""
        failure = self._by_action.get(action)
        # Only a retry makes a model's call twice, even one that let no error out in between.
        if use.from_model and failure and failure.place.caller is use.place.caller:
            return True
        return action in self.behind(*use.place.escaped)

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
