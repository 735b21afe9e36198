"""The requests for one action, as steps with no I/O, so that sync and async callers share them."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any
from uuid import UUID, uuid4

import httpx

from hitl_client.errors import ActionRejected, SiteError, SiteUnavailable
from hitl_client.site import Request, Site, Steps

SUBMIT_SECONDS = 10  # for which an unreachable site is tried, before any review is open
CLOSING_SECONDS = 15  # the same, for a withdrawal or an outcome
LONGEST_DEADLINE = 365 * 86_400  # that the site takes
POLL_SECONDS = 25.0  # under the idle limit of common proxies

WAITING = ("pending", "approved")
REFUSED = ("rejected", "denied", "expired", "cancelled")
CLAIMED = ("executing", "released")
STARTED = (*CLAIMED, "succeeded", "failed", "unknown")
STOPPED_PART_WAY = "The tool paused part-way. Starting it again is a new action."


@dataclass(frozen=True)
class Action:
    id: str
    status: str
    args: dict[str, Any]
    reason: str
    result: Any
    note: str
    is_ours: bool = False  # this caller holds the claim, which alone lets a tool run


class _KeyTaken(SiteError):
    def __init__(self, message: str, action_id: str) -> None:
        super().__init__(message, 409)
        self.action_id = action_id


class Exchange:
    """A resumed run finds its action again by `key` or `id`. With a key, it pauses, not waits."""

    def __init__(
        self, site: Site, call: dict[str, Any], timeout: float, key: str | None, id: str | None
    ) -> None:
        self.site, self.tool, self.timeout = site, call["tool"], timeout
        self.id, self.is_durable = id, bool(key or id)
        self.waits, self.reports, self.poll_seconds = key is None, True, POLL_SECONDS
        if not self.is_durable:  # so that the review ends even if this process is killed
            call = call | {"timeout": min(timeout + CLOSING_SECONDS, LONGEST_DEADLINE)}
        self._submission = Request("POST", "/actions", _encoded(call), key or uuid4().hex)
        self._claim: Request | None = None
        self._has_waited, self._held_because = False, ""
        self._unanswered = 0  # requests that may have reached the site
        self._deadline = time.monotonic() + timeout

    def find(self) -> Steps[Action]:
        """The action as it stands, submitted first if need be."""
        until = min(time.monotonic() + SUBMIT_SECONDS, self._deadline)
        if self.id:
            return (yield from self._ask(Request("GET", f"/actions/{self.id}"), until))
        first = self._submission
        for attempt in count(1):
            action = yield from self._submit(until)
            if not (action.status == "failed" and action.reason == STOPPED_PART_WAY):
                break
            self._submission = replace(first, key=f"{first.key}:{attempt}")
        self.id = action.id
        return action

    def decide(self) -> Steps[Action]:
        """Ends with the claim, or with the action in a state that gives none."""
        action = yield from self.find()
        if not self.waits:
            self._deadline = min(self._deadline, time.monotonic() + 3 * SUBMIT_SECONDS)
        try:
            return (yield from self._wait(action))
        except SiteUnavailable as error:
            if not self.waits:
                raise
            raise self._timed_out(str(error)) from None

    def withdraw(self) -> Steps[None]:
        if self.is_durable and not (self._claim or self._has_waited):
            return  # the saved run can still be resumed
        self._deadline = until = time.monotonic() + CLOSING_SECONDS
        if not self.id:
            if not self._unanswered:
                return
            self.id = (yield from self._submit(until)).id  # the only way to learn it
        if (yield from self._unless_conflict(Request("POST", f"/actions/{self.id}/cancel"))):
            return
        # Only the claim that won can be repeated, so this never reports on another caller's.
        if self._claim and self.reports and (yield from self._unless_conflict(self._claim)):
            yield from self.report("failed", "The agent gave up before the tool ran.")

    def report(self, status: str, result: Any) -> Steps[None]:
        self._deadline = time.monotonic() + CLOSING_SECONDS
        body = _encoded({"status": status, "result": result})
        yield from self._ask(Request("POST", f"/actions/{self.id}/outcome", body), self._deadline)

    def _submit(self, until: float) -> Steps[Action]:
        try:
            return (yield from self._ask(self._submission, until))
        except _KeyTaken as taken:
            # The key names the model's call. Its context or a default may differ after a pause.
            return (yield from self._ask(Request("GET", f"/actions/{taken.action_id}"), until))

    def _wait(self, action: Action) -> Steps[Action]:
        next_poll = 0.0
        while action.status in WAITING:
            if action.status == "pending" and not self.waits:
                break
            self._check_time()
            if action.status == "approved" and (claimed := (yield from self._try_claim())):
                self._check_time()
                return claimed
            self._has_waited, self._held_because = self.waits, action.reason
            # A site that cannot hold a request open answers at once.
            yield max(0.0, min(next_poll, self._deadline) - time.monotonic())
            next_poll = time.monotonic() + 1
            left = max(0.0, self._deadline - time.monotonic())
            wait = min(self.poll_seconds, left) if self.waits else 0
            poll = Request("GET", f"/actions/{self.id}?wait={wait:.2f}", seconds=wait + 30)
            action = yield from self._ask(poll, self._deadline)
        return action

    def _try_claim(self) -> Steps[Action | None]:
        # The key is random, so that a replay after a crash cannot claim a second time.
        path = f"/actions/{self.id}/claim{'' if self.reports else '?reports=false'}"
        self._claim = Request("POST", path, key=uuid4().hex)
        if not (action := (yield from self._unless_conflict(self._claim))):
            self._claim = None
            return None
        if action.status not in CLAIMED:
            raise SiteError(f"{self.site.url} answered a claim with the status {action.status}.")
        return replace(action, is_ours=True)

    def _check_time(self) -> None:
        if time.monotonic() >= self._deadline:
            raise self._timed_out(self._held_because)

    def _timed_out(self, cause: str) -> ActionRejected:
        seconds = "1 second" if self.timeout == 1 else f"{self.timeout:g} seconds"
        reason = f"The wait for approval timed out after {seconds}. {cause}".strip()
        return ActionRejected(self.tool, reason, "timeout")

    def _unless_conflict(self, request: Request) -> Steps[Action | None]:
        try:
            return (yield from self._ask(request, self._deadline))
        except SiteError as error:
            if error.status_code != 409:
                raise
        return None

    def _ask(self, request: Request, until: float) -> Steps[Action]:
        """Every request here is safe to repeat."""
        pause = 0.25
        while True:
            self._unanswered += 1
            seconds = min(request.seconds, max(0, self._deadline - time.monotonic()) + 5)
            reply = yield replace(request, seconds=seconds)
            limit, delay = until, pause
            if isinstance(reply, httpx.Response):
                self._unanswered -= reply.status_code < 500
                if reply.status_code < 500 and reply.status_code not in (408, 429):
                    return self._read(reply)
                problem = self._problem(reply)
                with suppress(ValueError):
                    delay = max(pause, int(reply.headers.get("Retry-After", "")))
                if reply.status_code == 429:  # the site is up, so it is worth the wait
                    limit = self._deadline
            else:
                self._unanswered -= isinstance(reply, httpx.ConnectError | httpx.ConnectTimeout)
                cause = self.site.without_token(str(reply)) or type(reply).__name__
                problem = f"{self.site.url} could not be reached: {cause}"
            if (left := limit - time.monotonic()) <= 0:
                raise SiteUnavailable(problem)
            yield min(delay, left)
            pause = min(pause * 2, 4)

    def _read(self, reply: httpx.Response) -> Action:
        earlier = reply.headers.get("Location", "").rpartition("/")[2]
        if reply.status_code == 409 and self.is_durable and _is_uuid(earlier):
            raise _KeyTaken(self._problem(reply), earlier)
        if not reply.is_success:
            raise SiteError(self._problem(reply), reply.status_code)
        match _json(reply):
            case {"id": str(id), "status": str(status), "args": dict(args), **rest} if _is_uuid(
                id
            ) and self.id in (None, id):
                if status not in (*WAITING, *REFUSED, *STARTED, "answered"):
                    self.id = id
                    raise SiteError(f"{self.site.url} gave the unknown status {status[:40]!r}.")
                reason, note = (str(rest.get(name) or "") for name in ("reason", "note"))
                return Action(id, status, args, reason, rest.get("result"), note)
        raise SiteError(f"{self.site.url} did not answer as HITL Review does. Check the address.")

    def _problem(self, reply: httpx.Response) -> str:
        match _json(reply):
            case _ if reply.is_redirect:
                said = f"It redirects to {reply.headers.get('Location')}. Check the address."
            case _ if reply.status_code == 401:
                said = "It does not accept the token."
            case {"detail": str(detail), "errors": dict(errors)}:
                more = (f"{at}: {text}" for at, text in errors.items() if str(text) not in detail)
                said = " ".join([detail, *more])
            case _:
                said = "The reply is not from HITL Review. Check the address and any proxy."
        return self.site.without_token(f"{self.site.url} answered {reply.status_code}. {said}")


def _encoded(body: dict[str, Any]) -> bytes:
    return json.dumps(body, allow_nan=False).encode()


def _json(reply: httpx.Response) -> Any:
    with suppress(ValueError):
        return reply.json()


def _is_uuid(text: str) -> bool:
    with suppress(ValueError):
        return str(UUID(text)) == text
    return False
