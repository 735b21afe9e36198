import inspect
import json
import os
from collections.abc import Callable, Collection, Iterator, Sequence, Set
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from hashlib import sha256
from typing import Any, TypeVar, cast, overload

from hitl_client import secret_names
from hitl_client.arguments import FunctionCall
from hitl_client.conversation import recent
from hitl_client.protocol import Exchange
from hitl_client.review import Review
from hitl_client.site import Site

LONGEST_SESSION = 150

F = TypeVar("F", bound=Callable[..., Any])
_context: ContextVar[dict[str, Any] | None] = ContextVar("hitl_context", default=None)


class Client:
    """It holds no connection, so threads, event loops and forked processes can share one.

    `url` and `token` default to HITL_URL and HITL_TOKEN. `agent` is the agent's name in the
    policy, and `timeout` is how many seconds a call waits for its verdict.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        agent: str | None = None,
        timeout: float = 3600,
    ) -> None:
        self._site, self.timeout = Site(url, token), _checked(timeout)
        self.agent = (agent or os.environ.get("HITL_AGENT", "")).strip() or "agent"
        # Of every tool met so far, since the conversation holds other tools' calls too.
        self._secret_args: dict[str, list[str]] = {}

    def __repr__(self) -> str:
        return f"Client({self._site.url!r}, agent={self.agent!r})"

    @contextmanager
    def context(
        self,
        *,
        session: str | None = None,
        on_behalf_of: str | None = None,
        messages: Sequence[Any] | str | None = None,
    ) -> Iterator[None]:
        """Sent with each call in the block, in place of what an adapter would find.

        `messages` is read at each call, so the list may grow.
        """
        given = {"session": session, "on_behalf_of": on_behalf_of, "messages": messages}
        stated = {name: value for name, value in given.items() if value is not None}
        before = _context.set((_context.get() or {}) | stated)
        try:
            yield
        finally:
            _context.reset(before)

    @overload
    def guarded(self, function: F, /) -> F: ...

    @overload
    def guarded(
        self,
        /,
        *,
        timeout: float | None = None,
        name: str | None = None,
        hidden: Collection[str] = (),
    ) -> Callable[[F], F]: ...

    def guarded(
        self,
        function: Any = None,
        /,
        *,
        timeout: float | None = None,
        name: str | None = None,
        hidden: Collection[str] = (),
    ) -> Any:
        """Run the function only once the call is approved, or raise `ActionRejected`.

        `name` is the tool's name in the policy. Parameters in `hidden` are not shown.
        """
        timeout = None if timeout is None else _checked(timeout)
        hidden = [hidden] if isinstance(hidden, str) else hidden
        guard = partial(self._guard, timeout=timeout, name=name, hidden=hidden)
        return guard if function is None else guard(function)

    def _guard(
        self, function: F, timeout: float | None, name: str | None, hidden: Collection[str]
    ) -> F:
        if not inspect.isroutine(function) or isinstance(function, staticmethod | classmethod):
            raise TypeError(
                f"guarded takes a function, not a {type(function).__name__}. "
                "Put it below other decorators, and give its options by name."
            )
        tool, plain = name or function.__name__, inspect.unwrap(function)
        if inspect.isgeneratorfunction(plain) or inspect.isasyncgenfunction(plain):
            raise TypeError(f"{tool} is a generator, which would run long after its approval.")
        if inspect.iscoroutinefunction(plain) and not inspect.iscoroutinefunction(function):
            raise TypeError(
                f"{tool} is an async function in a sync decorator, so it is unclear when it would "
                "run. Put guarded below that decorator."
            )
        parameters = inspect.signature(function).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        if not takes_any and (unknown := set(hidden) - parameters.keys()):
            raise TypeError(f"{tool} has no parameter {min(unknown)!r} to hide.")

        def fixed(args: tuple[Any, ...], kwargs: dict[str, Any]) -> FunctionCall:
            made = FunctionCall(function, tool, hidden, args, kwargs)
            self._note_secrets(tool, secret_names.in_value(made.values))
            self._note_secrets(tool, secret_names.in_annotations(plain) - made.hidden.keys())
            return made

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            made = fixed(args, kwargs)
            return self._review(tool, made.shown, timeout=timeout).run(made.run).result

        @wraps(function)
        async def acall(*args: Any, **kwargs: Any) -> Any:
            made = fixed(args, kwargs)
            return (await self._review(tool, made.shown, timeout=timeout).arun(made.run)).result

        return cast(F, acall if inspect.iscoroutinefunction(function) else call)

    def _note_secrets(self, tool: str, names: Set[str]) -> None:
        if names:
            self._secret_args[tool] = sorted({*names, *self._secret_args.get(tool, ())})

    def _review(
        self,
        tool: str,
        args: dict[str, Any],
        *,
        timeout: float | None = None,
        session: object = None,
        messages: Sequence[Any] = (),
        details: dict[str, Any] | None = None,
        identity: Sequence[object] | None = None,
        action_id: str | None = None,
    ) -> Review:
        """For the adapters. A resumed run finds its action by `identity` or by `action_id`."""
        stated = _context.get() or {}
        conversation = recent(stated.get("messages", messages))
        call = {
            "agent": self.agent,
            "tool": tool,
            "args": args,
            "session": _session(stated.get("session", session)),
            "on_behalf_of": str(stated.get("on_behalf_of", "")) or None,
            "context": ({"messages": conversation} if conversation else {}) | (details or {}),
            "secret_args": self._secret_args.copy(),
        }
        key = None if identity is None else _digest([self.agent, tool, *identity])
        timeout = self.timeout if timeout is None else _checked(timeout)
        return Review(Exchange(self._site, call, timeout, key, action_id))


def _checked(timeout: float) -> float:
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise ValueError(f"The timeout must be a number of seconds above 0, not {timeout!r}.")
    return timeout


def _session(given: object) -> str | None:
    name = "" if given is None else str(given).strip()
    return (name or None) if len(name) <= LONGEST_SESSION and name.isprintable() else _digest(name)


def _digest(value: object) -> str:
    return sha256(json.dumps(value, default=str).encode()).hexdigest()
