"""Which agents exist, read from `langgraph.json` without importing any of them."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from django.conf import settings
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from agents.workflows.document import read_document
from agents.workflows.source import Source, WorkflowError
from agents.workflows.state_schema import check_input, json_schema
from approvals.core.errors import Invalid
from approvals.policy.vocabulary import fold
from approvals.values.changes import place
from approvals.values.strict_json import parse_json

EXAMPLES = Path(__file__).parents[1] / "examples" / "langgraph.json"
MAX_NAME_LENGTH = 150
NO_AGENTS = "No agents are set up. Start beside a langgraph.json, or point HITL_AGENTS at one."
WORKFLOW_SUFFIXES = (".yaml", ".yml")


class ManifestError(Exception):
    pass


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True)


class IndexSettings(_Section):
    embed: str = Field(min_length=1)
    dims: PositiveInt | None = None
    fields: tuple[str, ...] | None = None


class TtlSettings(_Section):
    default_ttl: PositiveFloat | None = None  # minutes
    refresh_on_read: bool = True
    sweep_interval_minutes: PositiveFloat | None = None


class StoreSettings(_Section):
    """The `store` section."""

    index: IndexSettings | None = None
    ttl: TtlSettings = TtlSettings()


@dataclass(frozen=True)
class OtherServer:
    """Where a graph runs that is listed by `url`."""

    url: str
    assistant_id: str
    api_key_env: str


@dataclass(frozen=True)
class AgentEntry:
    name: str
    target: str  # file.py:object, module:object or workflow.yaml
    manifest: Path
    given_description: str = ""
    env: Any = None  # a file's name, or the variables themselves
    folders: tuple[str, ...] = ()
    samples: tuple[str, ...] = ()
    store: StoreSettings = field(default_factory=StoreSettings)
    server: OtherServer | None = None  # in place of a target

    @property
    def workflow(self) -> Path | None:
        is_workflow = self.target.casefold().endswith(WORKFLOW_SUFFIXES)
        return (self.manifest.parent / self.target).resolve() if is_workflow else None

    @property
    def description(self) -> str:
        if self.given_description or not self.workflow:
            return self.given_description
        try:
            return Source(self.workflow).text_under("description")
        except WorkflowError:
            return ""  # the worker that loads it reports why

    def check_input(self, input: Any) -> None:
        """A graph's input is for the graph to judge, but a workflow's file says what it takes."""
        if self.workflow:
            with suppress(WorkflowError):
                source = Source(self.workflow)
                check_input(json_schema(read_document(source), source), input)


def list_agents() -> dict[str, AgentEntry]:
    """The user's agents, then the examples whose names they have not taken."""
    found = read_manifest(settings.HITL_AGENTS) if settings.HITL_AGENTS else {}
    if settings.HITL_EXAMPLES:
        found |= {k: entry for k, entry in read_manifest(EXAMPLES).items() if k not in found}
    return found


def find_agent(name: str, may_name: Callable[[str], bool] = lambda _: True) -> AgentEntry:
    """`may_name` says which agents the error can list."""
    agents = list_agents()
    if name not in agents:
        name = next((known for known in agents if fold(known) == fold(name)), name)
    if name not in agents:
        listed = ", ".join(filter(may_name, agents)) or "none that you may use"
        known = f"Known agents: {listed}." if agents else NO_AGENTS
        raise Invalid({"agent": f"There is no agent named {name!r}. {known}"})
    return agents[name]


def name_for_workflow(file: Path) -> str:
    """Its name in `langgraph.json`, under which the policy knows it, or else its own."""
    agents = list_agents()
    for entry in agents.values():
        if entry.workflow == file:
            return entry.name
    name = Source(file).text_under("name") or file.stem
    return (f"{name} ({file.name})" if name in agents else name)[:MAX_NAME_LENGTH]


def read_manifest(path: Path) -> dict[str, AgentEntry]:
    try:
        return dict(_entries_in(path, path.read_bytes()))
    except OSError as error:
        raise ManifestError(f"{path}: {error.strerror}.") from None


@lru_cache(maxsize=4)  # it is read for every run and every turn
def _entries_in(path: Path, content: bytes) -> dict[str, AgentEntry]:
    try:
        document = parse_json(content)
    except ValueError as error:
        raise ManifestError(f"{path}: {error}") from None
    graphs = document.get("graphs") if isinstance(document, dict) else None
    if not isinstance(graphs, dict):
        raise ManifestError(f'{path} needs "graphs", such as {{"shop": "./shop.py:graph"}}.')
    if not isinstance(document.get("env"), str | dict | None):
        raise ManifestError(f'{path}: "env" takes the name of a file, or an object of variables.')
    store = _store_settings(path, document.get("store") or {})
    entries = {n.strip(): _entry(path, document, n.strip(), graphs[n], store) for n in graphs}
    if len(entries) < len(graphs):
        raise ManifestError(f"{path}: two graphs have the same name, but for spaces.")
    return entries


def _entry(
    path: Path, document: dict[str, Any], name: str, spec: Any, store: StoreSettings
) -> AgentEntry:
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise ManifestError(f"{path}: a graph's name takes 1 to {MAX_NAME_LENGTH} characters.")
    details = spec if isinstance(spec, dict) else {"path": spec}
    server = _other_server(f"{path}: graphs.{name}", name, details) if "url" in details else None
    if not (server or isinstance(details.get("path"), str)):
        raise ManifestError(f'{path}: graphs.{name} needs a path, such as "./shop.py:graph".')
    return AgentEntry(
        name=name,
        target=_with_slashes(details.get("path", "")),
        manifest=path,
        given_description=str(details.get("description") or ""),
        env=document.get("env"),
        folders=tuple(
            _with_slashes(folder)
            for folder in _texts(path, document, "dependencies")
            if folder.strip().startswith(".")
        ),
        samples=_texts(path, details, "samples"),
        store=store,
        server=server,
    )


def _other_server(where: str, name: str, details: dict[str, Any]) -> OtherServer:
    keys = ("url", "assistant_id", "api_key_env")
    if unknown := details.keys() - {*keys, "description", "samples"}:
        raise ManifestError(f"{where} has a url, and takes {', '.join(keys)}, not {min(unknown)}.")
    given = [details.get(key) or "" for key in keys]
    if not all(isinstance(value, str) and value.isprintable() for value in given):
        raise ManifestError(f"{where}: {', '.join(keys)} take text.")
    url, assistant, variable = (value.strip() for value in given)
    try:
        address = HttpUrl(url)
    except ValidationError:
        raise ManifestError(f"{where}.url: write it like https://agents.example.com.") from None
    if address.username or address.password or address.query or address.fragment:
        raise ManifestError(f"{where}.url takes no password or query. A key goes in api_key_env.")
    if variable and not re.fullmatch(r"[A-Za-z_]\w{0,63}", variable, re.ASCII):
        raise ManifestError(f"{where}.api_key_env takes the name of a variable, not its value.")
    return OtherServer(str(address).rstrip("/"), assistant or name, variable)


def _store_settings(path: Path, section: Any) -> StoreSettings:
    if not isinstance(section, dict):
        raise ManifestError(f'{path}: "store" takes an object, with "index" or "ttl".')
    try:
        return StoreSettings.model_validate({k: v for k, v in section.items() if v is not None})
    except ValidationError as error:
        first = error.errors()[0]
        cause = "It takes an object" if first["type"] == "model_type" else first["msg"]
        raise ManifestError(f"{path}: {place(['store', *first['loc']])}: {cause}.") from None


def _with_slashes(path: str) -> str:
    return path.strip().replace("\\", "/")


def _texts(path: Path, holder: dict[str, Any], key: str) -> tuple[str, ...]:
    items = holder.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise ManifestError(f'{path}: "{key}" takes a list of strings.')
    return tuple(items)
