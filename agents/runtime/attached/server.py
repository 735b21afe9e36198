"""The HTTP client for an attached LangGraph server. It never retries."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from typing import Any, TypeVar
from urllib.parse import quote
from uuid import UUID

import httpx
from django.conf import settings
from pydantic import AliasChoices, AliasPath, BaseModel, Field, TypeAdapter, ValidationError

from agents.loading.importing import variable_of
from agents.loading.manifest import AgentEntry
from agents.loading.run_options import is_reserved
from approvals.values.changes import problem_in
from approvals.values.strict_json import parse_json
from approvals.values.text import one_line

T = TypeVar("T")
Values = dict[str, Any]

MARK = "hitl_request"
MOST_BYTES = 64 * 2**20
THREADS_A_PAGE, LATEST_RUNS = 100, 20
_NEVER_SENT = (
    httpx.ConnectError,
    httpx.ConnectTimeout,
    httpx.PoolTimeout,
    httpx.LocalProtocolError,
)


class ServerProblem(Exception):
    """With a message fit to show. The request has had no effect, unless it `may_have_arrived`."""

    def __init__(self, message: str, status: int = 0, *, may_have_arrived: bool = False) -> None:
        super().__init__(message)
        self.status, self.may_have_arrived = status, may_have_arrived

    @property
    def is_lasting(self) -> bool:
        """The same request would meet it again."""
        return self.status in (200, 400, 413, 422)


class RemoteThread(BaseModel):
    thread_id: str = Field(min_length=1, max_length=255, pattern=r"^[^\x00]+$")
    status: str = Field(pattern=r"^\w{1,20}$")
    updated_at: str = Field(pattern=r"^[\w:.+ -]{1,70}$")

    @property
    def stamp(self) -> str:
        return f"{self.status} {self.updated_at}"


def _here_or_below(name: str) -> AliasChoices:
    return AliasChoices(name, AliasPath("kwargs", name))


class RemoteRun(BaseModel):
    """LangGraph's own server has the settings under `kwargs`. Aegra gives no `metadata` back."""

    run_id: str
    assistant_id: str
    status: str
    created_at: str
    metadata: Values | None = None
    config: Values | None = Field(None, validation_alias=_here_or_below("config"))
    context: Values | None = Field(None, validation_alias=_here_or_below("context"))
    error_message: str | None = None

    @property
    def mark(self) -> Any:
        return (self.metadata or {}).get(MARK) or self._configurable.get(MARK)

    @property
    def settings(self) -> tuple[Values | None, Values]:
        """A resume is a run of its own, and would otherwise go on without them."""
        return self.context, {k: v for k, v in self._configurable.items() if not is_reserved(k)}

    @property
    def _configurable(self) -> Values:
        return (self.config or {}).get("configurable") or {}


class _Started(BaseModel):
    run_id: str


class RemoteInterrupt(BaseModel):
    id: str
    value: Any = None
    response_schema: Values | None = None


class RemoteTask(BaseModel):
    name: str
    interrupts: list[RemoteInterrupt] | None = None
    result: Any = None
    error: Any = None


class RemoteState(BaseModel):
    values: Any
    next: list[str]
    tasks: list[RemoteTask]
    checkpoint: Values | None = None

    @property
    def checkpoint_id(self) -> str:
        return str((self.checkpoint or {}).get("checkpoint_id") or "")

    @property
    def interrupts(self) -> list[tuple[str, RemoteInterrupt]]:
        """With their nodes. A task that has finished still lists those that it was answered."""
        waiting = (t for t in self.tasks if not t.result and (t.name in self.next or not self.next))
        return [(task.name, each) for task in waiting for each in task.interrupts or ()]


@dataclass(frozen=True)
class Snapshot:
    thread: RemoteThread
    runs: list[RemoteRun]  # the latest first
    state: RemoteState

    @property
    def is_busy(self) -> bool:
        return any(run.status in ("pending", "running") for run in self.runs)

    def has_run_marked(self, mark: UUID) -> bool:
        return any(run.mark == str(mark) for run in self.runs)

    @property
    def shows_all_marks(self) -> bool:
        """Then a request whose mark is not among them has started no run."""
        given = (run.metadata is not None or run.config is not None for run in self.runs)
        return all(given) and len(self.runs) < LATEST_RUNS

    @property
    def pause(self) -> str:
        """With the latest run, since a node that asks again does so under the same id."""
        asked = [each.model_dump() for _, each in self.state.interrupts]
        parts = [[run.run_id for run in self.runs[:1]], self.state.checkpoint_id, asked]
        return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Server:
    def __init__(self, entry: AgentEntry) -> None:
        assert entry.server
        self.entry, self.given = entry, entry.server

    def check_assistant(self) -> None:
        name = self.given.assistant_id
        if "assistant_id" in self._filter:
            self._ask(Values, "GET", f"/assistants/{name}")
        elif not self._ask(list[Values], "POST", "/assistants/search", {"graph_id": name}):
            raise ServerProblem(f"{self.given.url} has no graph {name!r}. Check assistant_id.")

    def is_well(self) -> bool:
        """A proxy with no server behind it may answer anything, such as a 404 or a page."""
        with suppress(ServerProblem):
            self.check_assistant()
            return True
        return False

    def paused_threads(self) -> dict[str, RemoteThread]:
        found: dict[str, RemoteThread] = {}
        wanted = {"status": "interrupted", "metadata": self._filter, "limit": THREADS_A_PAGE}
        while True:
            search = wanted | {"offset": len(found)}
            page = self._ask(list[RemoteThread], "POST", "/threads/search", search)
            found |= {thread.thread_id: thread for thread in page}
            if len(page) < THREADS_A_PAGE or len(found) == search["offset"]:
                return found

    def thread(self, id: str) -> RemoteThread:
        return self._ask(RemoteThread, "GET", _path_of(id))

    def snapshot(self, id: str) -> Snapshot:
        """Read in this order, so that whatever happens meanwhile looks like a later change."""
        thread = self.thread(id)
        runs = self._ask(list[RemoteRun], "GET", f"{_path_of(id)}/runs?limit={LATEST_RUNS}")
        runs.sort(key=lambda run: run.created_at, reverse=True)
        state = RemoteState(values={}, next=[], tasks=[])
        if runs:
            state = self._ask(RemoteState, "GET", f"{_path_of(id)}/state")
        return Snapshot(thread, runs, state)

    def make_thread(self, id: str) -> None:
        self._ask(Values, "POST", "/threads", {"thread_id": id, "if_exists": "do_nothing"})

    def start_run(self, thread: str, mark: UUID, body: Values) -> None:
        config = body.get("config", {})
        configurable = config.get("configurable", {}) | {MARK: str(mark)}
        body = {"assistant_id": self.given.assistant_id, "multitask_strategy": "reject"} | body
        body |= {"metadata": {MARK: str(mark)}, "config": config | {"configurable": configurable}}
        sent = {key: value for key, value in body.items() if value is not None}
        self._ask(_Started, "POST", f"{_path_of(thread)}/runs", sent)

    @property
    def _filter(self) -> Values:
        try:
            return {"assistant_id": str(UUID(self.given.assistant_id))}
        except ValueError:
            return {"graph_id": self.given.assistant_id}

    def _ask(self, shape: type[T], method: str, path: str, body: Values | None = None) -> T:
        reply = self._send(method, path, body)
        try:
            return _adapter(shape).validate_python(parse_json(reply))  # type: ignore[no-any-return, arg-type]
        except ValidationError as error:
            cause = problem_in(error.errors()[0])
        except ValueError as error:
            cause = str(error)
        unlike = f"{self.given.url} does not answer like a LangGraph server. {cause}"
        raise ServerProblem(unlike, 200, may_have_arrived=True)

    def _send(self, method: str, path: str, body: Values | None) -> bytes:
        url, key, content = self.given.url, self._key(), bytearray()
        headers = {"Content-Type": "application/json"} | ({"x-api-key": key} if key else {})
        sent = None if body is None else json.dumps(body)
        timeout = settings.HITL_ATTACHED_ANSWER_SECONDS
        try:
            with _client(os.getpid(), path.endswith("/runs")).stream(
                method, url + path, content=sent, headers=headers, timeout=timeout
            ) as reply:
                for part in reply.iter_bytes():
                    content += part
                    if len(content) > MOST_BYTES:
                        too_much = f"{url} answers with more than {MOST_BYTES >> 20} MB."
                        raise ServerProblem(too_much, 200, may_have_arrived=True)
        except httpx.HTTPError as error:
            cause = f"{url} cannot be reached: {type(error).__name__}."
            raise ServerProblem(
                cause, may_have_arrived=not isinstance(error, _NEVER_SENT)
            ) from None
        if reply.is_success:
            return bytes(content)
        said = content[:2_000].decode(errors="replace")
        said = one_line(said.replace(key, "…") if key else said, 300)
        advice = " Check api_key_env." if reply.status_code in (401, 403) else ""
        raise ServerProblem(
            f"{url} answers {reply.status_code} {reply.reason_phrase}.{advice} {said}".strip(),
            reply.status_code,
            may_have_arrived=not reply.is_client_error,
        )

    def _key(self) -> str:
        if not (name := self.given.api_key_env):
            return ""
        key = variable_of(self.entry, name).strip()
        if not (key and key.isascii() and key.isprintable()):
            raise ServerProblem(f"Set {name} to the API key of {self.given.url}, for each worker.")
        return key


def _path_of(thread: str) -> str:
    return f"/threads/{quote(thread, safe='').replace('.', '%2E')}"


_adapter = cache(TypeAdapter)


@cache
def _client(pid: int, starts_runs: bool) -> httpx.Client:
    """A run is started on a new connection, since one that had gone stale would leave a doubt."""
    kept = 0 if starts_runs else 20
    return httpx.Client(limits=httpx.Limits(max_keepalive_connections=kept, keepalive_expiry=2))
