"""Match the calls of a replayed node to the ones that it made before."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from agents.gate.host import Place
from approvals.values.changes import same


class CallsOutOfOrder(RuntimeError):
    pass


class Positions:
    def __init__(self) -> None:
        self._taken: dict[tuple[Any, ...], dict[int, Any]] = defaultdict(dict)

    def take(
        self,
        place: Place,
        args: Any,
        earlier: Mapping[int, Any],
        *,
        settled: Collection[int],
        repeatable: bool,
    ) -> int:
        """The position of this call among `earlier` ones at the place, or the next free one.

        Equal arguments match first, since parallel calls come in any order. Failing that, order
        decides: an amount computed afresh is still the call that was reviewed. But order never
        goes back to a `settled` call, which a node that skips finished work has left out.
        A `repeatable` call has an id, so seeing it again means a retry rather than a second call.
        """
        taken = self._taken[place.scope, *place.visit]
        if repeatable:
            for position, seen in taken.items():
                if same(seen, args):
                    return position
        equal = [position for position in sorted(earlier) if same(earlier[position], args)]
        reached = max(taken, default=-1)
        ahead = [at for at in sorted(earlier) if at > reached or at not in settled]
        free = [position for position in [*equal, *ahead] if position not in taken]
        if not set(equal) & set(free) and any(not same(taken[p], args) for p in equal):
            raise CallsOutOfOrder(
                "This node made its guarded calls in another order when it ran again, so they "
                "cannot be told apart. Make the order fixed: sort a set before looping over it."
            )
        position = free[0] if free else len(earlier)
        taken[position] = args
        return position

    def has_left_out(self, place: Place, earlier: Collection[int]) -> bool:
        return any(at not in self._taken[place.scope, *place.visit] for at in earlier)
