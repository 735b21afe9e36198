"""Tell `hitl check` what is wrong in `langgraph.json`, and what in it has no effect here."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.core import checks

from agents.loading.manifest import (
    IndexSettings,
    ManifestError,
    StoreSettings,
    TtlSettings,
    list_agents,
)
from approvals.values.strict_json import parse_json

_READ = {"$schema", "dependencies", "env", "graphs", "store"}
_READ_OF_A_GRAPH = {"path", "description", "samples", "url", "assistant_id", "api_key_env"}
_READ_OF_STORE = {
    "index": {*IndexSettings.model_fields},
    "ttl": {*TtlSettings.model_fields, "omit_expired"},  # expired items are always left out
}
_FOR_IMAGES = {
    *("api_version", "base_image", "dockerfile_lines", "image_distro", "keep_pkg_tools"),
    *("node_version", "pip_config_file", "pip_installer", "python_version", "source"),
}
_NO_UI = "No generative UI components are built or served."
_WHAT_FOLLOWS = {
    "auth": (
        "Its handlers never run, so they keep nobody from a run or from the store. Callers use "
        "this site's tokens, and a graph's user is the run's account and on_behalf_of."
    ),
    "encryption": "Its handlers never run, so nothing is encrypted with your keys.",
    "checkpointer": (
        "Checkpoints go to this site's database, rebuild only the types that the graph's state "
        "declares, and do not expire. `hitl prune` removes old ones."
    ),
    "store.path": "Your store is not opened. To use it, compile the graph with it.",
    "http": (
        "Its app, routes and middleware are not served, and no header is passed on. In place of "
        "its CORS rules, set HITL_CORS_ORIGINS."
    ),
    "webhooks": "Webhooks are those that an admin adds to this site.",
    "ui": _NO_UI,
    "ui_config": _NO_UI,
}
_UNKNOWN = "Nothing here reads this key. Check its spelling."


@checks.register
def check_manifest(**_: Any) -> Iterator[checks.CheckMessage]:
    try:
        list_agents()
    except ManifestError as error:
        hint = "Correct the file, or point HITL_AGENTS at another langgraph.json."
        yield checks.Error(str(error), hint=hint, id="hitl.E001")
        return
    if not (path := settings.HITL_AGENTS):
        return
    ignored = list(_ignored(parse_json(path.read_bytes())))
    for key in ignored:
        if key not in _FOR_IMAGES:
            hint = _WHAT_FOLLOWS.get(key, _UNKNOWN)
            yield checks.Warning(f'{path.name}: "{key}" is ignored.', hint, id="hitl.W020")
    if for_images := [f'"{key}"' for key in ignored if key in _FOR_IMAGES]:
        text = f"{path.name}: the settings for building an image are ignored: "
        hint = "Agents run in the Python environment that HITL Review is installed in."
        yield checks.Info(f"{text}{', '.join(for_images)}.", hint, id="hitl.I020")


def _ignored(document: dict[str, Any]) -> Iterator[str]:
    store = document.get("store") or {}
    sections = [("", document, _READ), ("store.", store, {*StoreSettings.model_fields})]
    sections += [(f"store.{name}.", store.get(name), read) for name, read in _READ_OF_STORE.items()]
    sections += [(f"graphs.{n}.", spec, _READ_OF_A_GRAPH) for n, spec in document["graphs"].items()]
    for prefix, section, read in sections:
        for key, value in section.items() if isinstance(section, dict) else ():
            if key not in read and value not in (None, {}, []):
                yield prefix + key
