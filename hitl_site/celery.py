"""The Celery application. Every worker also sweeps, and delivers the outbox."""

import gc
import os
from importlib import import_module
from typing import Any

from celery import Celery, bootsteps, signals
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "hitl_site.settings")


class SiteCelery(Celery):
    """Celery lets variables such as CELERY_BROKER_URL win, and an agent may have set those."""

    backend_cls = "disabled"

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_read(settings.CELERY_BROKER_URL, **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(settings.CELERY_BROKER_URL, **options)


app = SiteCelery("hitl_site")
app.config_from_object("django.conf:settings", namespace="CELERY")


class BackgroundLoops(bootsteps.StartStopStep):
    """Starts and stops `Loops` with the worker."""

    requires = ("celery.worker.components:Pool",)

    def create(self, worker: Any) -> None:
        # Django is not set up yet when this module is imported.
        from agents.storage.eviction import keep_evicting, name_connections
        from hitl_site.restores.guard import check_when_database_answers
        from hitl_site.worker.loops import Loops

        check_when_database_answers()
        self.loops = Loops()
        if settings.HITL_PRODUCTION:
            name_connections()
            self.loops.others["eviction"] = lambda: keep_evicting(lambda: processes_of(worker.pool))

    def start(self, worker: Any) -> None:
        self.loops.start()

    def stop(self, parent: Any) -> None:
        self.loops.stop()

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
    from agents.runtime.registry import load_all

    load_all()
