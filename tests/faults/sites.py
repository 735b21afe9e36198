import os
import sys
from pathlib import Path

from tests.support.site import Site

PROJECT = Path(__file__).parent / "project"
IN_FULL = os.environ.get("FAULTS") == "all"
SEED = int(os.environ.get("FAULTS_SEED", "1"))


def new_site(folder, postgres, **env):
    (folder / "books").mkdir()
    return Site(folder, postgres, HITL_AGENTS=PROJECT, **env)


def start_with_restarts(site, workers=1, concurrency=2):
    """Celery replaces a pool process that dies. An embedded server needs someone to do it."""
    if site.redis:
        return site.start(workers=workers, concurrency=concurrency)
    site.server = site.spawn(sys.executable, PROJECT / "restarter.py", site.port)
    return site.wait_until_up()
