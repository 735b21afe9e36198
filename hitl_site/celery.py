"""The Celery application. Every worker also sweeps, and delivers the outbox."""

import gc
import os
import threading
from importlib import import_module
from typing import Any

from celery import Celery, bootsteps, signals
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "hitl_site.settings")

app = Celery("hitl_site")
app.config_from_object("django.conf:settings", namespace="CELERY")


class BackgroundLoops(bootsteps.StartStopStep):
    """Threads beside the pool, rather than tasks and Celery beat.

    Deadlines then pass while the broker is down, and neither a dead destination nor a long
    backtest keeps a run waiting.
    """

    requires = ("celery.worker.components:Pool",)

    def create(self, worker: Any) -> None:
        # Django is not set up yet when this module is imported.
        from agents.checkpoints.eviction import keep_watch, name_connections
        from approvals.notifications.courier import Courier
        from hitl_site.analyst import Analyst
        from hitl_site.pulse import Pulse
        from hitl_site.restores.guard import check_when_database_answers

        check_when_database_answers()
        self.pulse, self.courier, self.analyst = Pulse(), Courier(), Analyst()
        self.loops = {"courier": self.courier.run, "analyst": self.analyst.run}
        if settings.HITL_PRODUCTION:
            name_connections()
            self.loops["eviction"] = lambda: keep_watch(lambda: processes_of(worker.pool))

    def start(self, worker: Any) -> None:
        self.pulse.start()
        for name, loop in self.loops.items():
            threading.Thread(target=loop, name=name, daemon=True).start()

    def stop(self, parent: Any) -> None:
        self.courier.stopping.set()
        self.analyst.stop()
        self.pulse.stop()

    terminate = stop


def processes_of(pool: Any) -> list[int | None]:
    """Not `pool.info`, which raises once the pool has stopped. A pool of threads has none."""
    return [process.pid for process in getattr(getattr(pool, "_pool", None), "_pool", ())]


app.steps["worker"].add(BackgroundLoops)


@signals.setup_logging.connect
def keep_our_logging(**_: Any) -> None:
    """With no receiver here, Celery would add handlers of its own, which mask nothing."""


@signals.worker_init.connect
def prepare_to_fork(**_: Any) -> None:
    """What is imported here, no process has to import or search for garbage when it starts."""
    import_module("hitl_site.sdk")
    gc.freeze()


@signals.worker_process_init.connect
def load_agents(**_: Any) -> None:
    """After the fork, so that no connection an agent opens on import is shared."""
    from agents.loading.registry import load_all

    load_all()
