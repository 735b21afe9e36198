"""Import the object that an entry of `langgraph.json` points to."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from dotenv import dotenv_values, load_dotenv

from agents.loading import package_sharing
from agents.loading.manifest import AgentEntry


class LoadError(Exception):
    pass


def prepare_imports(entry: AgentEntry) -> None:
    """Set the project's variables, and let its modules be imported."""
    _apply_env(entry.env, entry.manifest.parent)
    for name in (".", *entry.folders):
        _make_importable(entry.manifest.parent / name)


def import_object(entry: AgentEntry) -> Any:
    folder = entry.manifest.parent
    source, _, attribute = entry.target.rpartition(":")
    if not source or not attribute.strip():
        raise LoadError(f"Write {entry.target!r} as file.py:object or module:object.")
    source, attribute = source.strip(), attribute.strip()
    if not source.startswith("agents.examples."):
        prepare_imports(entry)
    module = _import_file(folder / source) if source.endswith(".py") else _import_module(source)
    if not hasattr(module, attribute):
        raise LoadError(f"{source} has nothing named {attribute!r}.")
    return getattr(module, attribute)


def variable_of(entry: AgentEntry, name: str) -> str:
    """As its code would see it, for a process that does not import that."""
    given = entry.env or {}
    if isinstance(given, str):
        given = dotenv_values(entry.manifest.parent / given, encoding="utf-8-sig")
    return str(os.environ.get(name, given.get(name) or ""))


def _apply_env(env: Any, folder: Path) -> None:
    """Variables that are already set win."""
    if isinstance(env, dict):
        for name, value in env.items():
            os.environ.setdefault(name, str(value))
    elif env and (folder / env).is_file():
        load_dotenv(folder / env, encoding="utf-8-sig")


def _make_importable(folder: Path) -> None:
    roots = [str(root) for root in (folder.resolve(), folder.resolve() / "src") if root.is_dir()]
    if clash := package_sharing.name_clash(roots):
        raise LoadError(clash)
    sys.path += [root for root in roots if root not in sys.path]
    package_sharing.share_package()


def _import_module(name: str) -> ModuleType:
    if name.partition(".")[0] == "agents" and not name.startswith("agents.examples."):
        package_sharing.run_their_init()
    return importlib.import_module(name)


def _import_file(file: Path) -> ModuleType:
    """Under the name that its neighbours import it by, so that it runs only once."""
    file = file.resolve()
    if not file.is_file():
        raise LoadError(f"There is no file {file}.")
    root = file.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    _make_importable(root)
    name = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    if name == "agents" or _resolves_to(name, file):
        return _import_module(name)
    # Another module has that name, as when two folders each hold a graph.py.
    name = f"hitl_graph_{file.parent.name}_{file.stem}".replace(".", "_").replace("-", "_")
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _resolves_to(name: str, file: Path) -> bool:
    importlib.invalidate_caches()
    if name.startswith("agents."):
        package_sharing.run_their_init()  # finding a module imports the packages above it
    try:
        spec = importlib.util.find_spec(name)
    except (ModuleNotFoundError, ValueError):
        return False
    return bool(spec and spec.origin and Path(spec.origin).resolve() == file)
