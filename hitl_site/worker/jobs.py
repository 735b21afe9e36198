"""Backtests and training, for a Celery worker.

Each runs in a child process of low priority. A
thread would hold Python's lock against the sweep and, when embedded, against every page.
"""

import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import django
from django.db import OperationalError

from hitl_site import environment

LOOK_EVERY_SECONDS = 1
CONSIDER_TRAINING_EVERY_SECONDS = 5
# After a child fails, in case it fails before it can claim the work.
REST_SECONDS = 15
NICENESS = 5

logger = logging.getLogger(__name__)


class Jobs:
    def __init__(self) -> None:
        self.children: dict[str, subprocess.Popen[bytes]] = {}
        self.not_before: dict[str, float] = {}

    def stop(self) -> None:
        for child in list(self.children.values()):
            child.terminate()

    def make_round(self) -> float:
        from approvals.insights import analyses
        from approvals.insights.learning import retraining

        now = time.monotonic()
        for kind, child in list(self.children.items()):
            if child.poll() is not None:
                del self.children[kind]
                self.not_before[kind] = now + (REST_SECONDS if child.returncode else 0)
        if now >= self.not_before.get("considering", 0):
            self.not_before["considering"] = now + CONSIDER_TRAINING_EVERY_SECONDS
            retraining.request_if_due()
        for kind in list(analyses.due().values_list("kind", flat=True)):
            if kind not in self.children and now >= self.not_before.get(kind, 0):
                self.children[kind] = start_child(kind)
        return LOOK_EVERY_SECONDS


def start_child(kind: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-Pm", __name__, kind]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment.AT_START)


def analyse(kind: str) -> None:
    """Do the work of this kind, if it is due and nobody else has it."""
    from approvals.insights import analyses
    from approvals.insights.backtest import stored
    from approvals.insights.learning import retraining

    work = {"backtest": stored.run_backtest, "training": retraining.run_training}[kind]
    if claim := analyses.claim(kind):
        with suppress(analyses.Superseded):
            try:
                work(claim)
            except (analyses.Superseded, OperationalError):
                raise  # a lost database is no fault of the work, so it is taken over later
            except Exception as error:
                logger.exception("The %s failed", kind)
                claim.end(error=f"{type(error).__name__}. The worker's log has the details.")


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C on the worker prints no traceback here
    django.setup()
    os.nice(NICENESS)
    analyse(sys.argv[1])
