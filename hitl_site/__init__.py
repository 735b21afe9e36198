"""The Django project and the `hitl` command. Only `hitl_site.sdk` is public."""

import os
import sys
import warnings
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

# LangGraph reads this on import. Without it, a checkpoint can construct any class.
os.environ.setdefault("LANGGRAPH_STRICT_MSGPACK", "true")


def _import_our_agents_package() -> None:
    """Celery, gunicorn and pytest look in the working folder first, where a user's may be."""
    root = Path(__file__).resolve().parents[1]
    if (package := sys.modules.get("agents")) is None:
        spec = PathFinder.find_spec("agents", [str(root)])
        assert spec is not None
        assert spec.loader is not None
        sys.modules["agents"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["agents"])
    elif str(root / "agents") not in (path := getattr(package, "__path__", [])):
        package.__path__ = [*path, str(root / "agents")]

    from agents.loading.package_sharing import name_clash

    if clash := name_clash(sys.path):
        warnings.warn(clash, stacklevel=1)


_import_our_agents_package()
