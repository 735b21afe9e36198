"""Tell `hitl check` what `langgraph.json` asks for that has no effect here."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.core import checks

from agents.loading.manifest import ManifestError, read_manifest
from agents.loading.store_settings import IndexSettings, StoreSettings, TtlSettings
from approvals.values.strict_json import parse_json

_READ = {"$schema", "dependencies", "env", "graphs", "store"}
_READ_OF_A_GRAPH = {"path", "description", "samples"}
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
    "http": "Its app, routes, middleware and CORS rules are not served. No header is passed on.",
    "webhooks": "Webhooks are those that an admin adds to this site.",
    "ui": _NO_UI,
    "ui_config": _NO_UI,
}
_UNKNOWN = "Nothing here reads this key. Check its spelling."


def check_ignored_keys(**_: Any) -> list[checks.CheckMessage]:
    if not (path := settings.HITL_AGENTS):
        return []
    try:
        read_manifest(path)
    except ManifestError:
        return []  # another check reports it
    ignored = list(_ignored(parse_json(path.read_bytes())))
    messages: list[checks.CheckMessage] = [
        checks.Warning(
            f'{path.name}: "{key}" is ignored.', _WHAT_FOLLOWS.get(key, _UNKNOWN), id="hitl.W020"
        )
        for key in ignored
        if key not in _FOR_IMAGES
    ]
    if for_images := [f'"{key}"' for key in ignored if key in _FOR_IMAGES]:
        text = f"{path.name}: the settings for building an image are ignored: "
        hint = "Agents run in the Python environment that HITL Review is installed in."
        messages.append(checks.Info(f"{text}{', '.join(for_images)}.", hint, id="hitl.I020"))
    return messages


def _ignored(document: dict[str, Any]) -> Iterator[str]:
    store = document.get("store") or {}
    sections = [("", document, _READ), ("store.", store, {*StoreSettings.model_fields})]
    sections += [(f"store.{name}.", store.get(name), read) for name, read in _READ_OF_STORE.items()]
    sections += [(f"graphs.{n}.", spec, _READ_OF_A_GRAPH) for n, spec in document["graphs"].items()]
    for prefix, section, read in sections:
        for key, value in section.items() if isinstance(section, dict) else ():
            if key not in read and value not in (None, {}, []):
                yield prefix + key
