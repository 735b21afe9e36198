import os
import sys
from datetime import timedelta
from pathlib import Path

from tests.support.site import Site

PROJECT = Path(__file__).parent / "project"
IN_FULL = os.environ.get("FAULTS") == "all"
SEED = int(os.environ.get("FAULTS_SEED", "1"))
FROZEN_AFTER = timedelta(seconds=6 if IN_FULL else 4)  # as in the settings that the site gets


def new_site(folder, postgres, **env):
    (folder / "books").mkdir()
    return Site(folder, postgres, quick=not IN_FULL, HITL_AGENTS=PROJECT, **env)


def start_with_restarts(site, workers=1, concurrency=2):
    """As a process manager would, for an embedded server that is killed."""
    if site.redis:
        return site.start(workers=workers, concurrency=concurrency)
    site.server = site.spawn(sys.executable, PROJECT / "restarter.py", site.port, concurrency)
    return site.wait_until_up()
