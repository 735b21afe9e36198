"""Share the name `agents` with a user's project, since many have a package called that.

Their folder joins this package's `__path__`, so `agents.billing` is theirs and `agents.sdk` ours.
"""

import pkgutil
import sys
from collections.abc import Iterable
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

OURS = Path(__file__).resolve().parents[1]
_initialised: set[str] = set()


def share_package() -> None:
    """Let the modules of every other `agents` package on `sys.path` be imported."""
    path = sys.modules["agents"].__path__
    for spec in _others("agents", sys.path):
        folders = spec.submodule_search_locations or ()
        path.extend([folder for folder in folders if folder not in path])


def run_their_init() -> None:
    """Run their `__init__.py`, or their `agents.py`, in the package that we share."""
    package = sys.modules["agents"]
    for spec in _others("agents", sys.path):
        if spec.origin and spec.origin not in (*_initialised, package.__file__):
            _initialised.add(spec.origin)
            ours, package.__file__ = package.__file__, spec.origin
            try:
                exec(compile(Path(spec.origin).read_bytes(), spec.origin, "exec"), vars(package))
            except BaseException:
                _initialised.remove(spec.origin)
                raise
            finally:
                package.__file__ = ours


def their_attribute(name: str) -> Any:
    """What `from agents import name` gives when the name is not one of our modules."""
    if not name.startswith("__") and name not in _modules_in([str(OURS)]):
        run_their_init()
    try:
        return vars(sys.modules["agents"])[name]
    except KeyError:
        raise AttributeError(f"module 'agents' has no attribute {name!r}") from None


def name_clash(roots: Iterable[str]) -> str | None:
    """What to rename, if a module under these folders has the full name of one of ours."""
    roots = list(roots)
    taken = [spec for name in ("approvals", "hitl_site") for spec in _others(name, roots)]
    for package in _others("agents", roots):
        folders = list(package.submodule_search_locations or ())
        for name in sorted(_modules_in(folders) & _modules_in([str(OURS)])):
            taken += filter(None, [PathFinder.find_spec(f"agents.{name}", folders)])
    for spec in taken:
        if spec.origin:  # a folder without __init__.py hides nothing, and may hold no code
            file = Path(spec.origin)
            place = file.parent if file.name == "__init__.py" else file
            return f"HITL Review has its own module {spec.name}. Rename {place}."
    return None


def _others(name: str, roots: Iterable[str]) -> list[ModuleSpec]:
    elsewhere = [root for root in roots if Path(root).resolve() != OURS.parent]
    finders = filter(None, (pkgutil.get_importer(str(Path(root).resolve())) for root in elsewhere))
    return [spec for finder in finders if (spec := finder.find_spec(name, None))]


def _modules_in(folders: list[str]) -> set[str]:
    return {module.name for module in pkgutil.iter_modules(folders)}
