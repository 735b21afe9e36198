"""Which agents exist, read from `langgraph.json` without importing any of them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core import checks

from approvals.services.errors import Invalid

EXAMPLES = Path(__file__).parent / "examples" / "langgraph.json"
MAX_NAME_LENGTH = 150


class ManifestError(Exception):
    pass


@dataclass(frozen=True)
class AgentEntry:
    name: str
    target: str  # file.py:object or module:object
    manifest: Path
    description: str = ""
    env: Any = None  # a file's name, or the variables themselves
    folders: tuple[str, ...] = ()
    samples: tuple[str, ...] = ()


def list_agents() -> dict[str, AgentEntry]:
    """The user's agents, then the examples whose names they have not taken."""
    found = read_manifest(settings.HITL_AGENTS) if settings.HITL_AGENTS else {}
    if settings.HITL_EXAMPLES:
        found |= {k: entry for k, entry in read_manifest(EXAMPLES).items() if k not in found}
    return found


def find_agent(name: str) -> AgentEntry:
    agents = list_agents()
    if name not in agents:
        known = f"Known agents: {', '.join(agents)}." if agents else "No agents are set up."
        raise Invalid({"agent": f"There is no agent named {name!r}. {known}"})
    return agents[name]


def read_manifest(path: Path) -> dict[str, AgentEntry]:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise ManifestError(f"{path}: {error.strerror}.") from None
    except ValueError as error:
        raise ManifestError(f"{path} is not valid JSON: {error}.") from None
    graphs = document.get("graphs") if isinstance(document, dict) else None
    if not isinstance(graphs, dict):
        raise ManifestError(f'{path} needs "graphs", such as {{"shop": "./shop.py:graph"}}.')
    return {name.strip(): _entry(path, document, name.strip(), graphs[name]) for name in graphs}


def _entry(path: Path, document: dict[str, Any], name: str, spec: Any) -> AgentEntry:
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise ManifestError(f"{path}: a graph's name takes 1 to {MAX_NAME_LENGTH} characters.")
    details = spec if isinstance(spec, dict) else {"path": spec}
    if not isinstance(details.get("path"), str):
        raise ManifestError(f'{path}: graphs.{name} needs a path, such as "./shop.py:graph".')
    return AgentEntry(
        name=name,
        target=details["path"].strip(),
        manifest=path,
        description=str(details.get("description") or ""),
        env=document.get("env"),
        folders=tuple(d for d in document.get("dependencies") or () if str(d).startswith(".")),
        samples=tuple(map(str, details.get("samples") or ())),
    )


def check_manifest(**_: Any) -> list[checks.CheckMessage]:
    try:
        list_agents()
    except ManifestError as error:
        hint = "Correct the file, or point HITL_AGENTS at another langgraph.json."
        return [checks.Error(str(error), hint=hint, id="hitl.E001")]
    return []
