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


class Sweeper(bootsteps.StartStopStep):
    """Threads rather than Celery beat, so that deadlines pass even while the broker is down."""

    requires = ("celery.worker.components:Pool",)

    def create(self, worker: Any) -> None:
        from hitl_site.pulse import Pulse

        self.pulse = Pulse()

    def start(self, worker: Any) -> None:
        self.pulse.start()

    def stop(self, parent: Any) -> None:
        self.pulse.stop()

    terminate = stop


class Deliverer(bootsteps.StartStopStep):
    """Apart from the pool and the sweep, so that a dead destination can delay neither."""

    requires = ("celery.worker.components:Pool",)

    def create(self, worker: Any) -> None:
        from approvals.notifications.courier import Courier

        self.courier = Courier()

    def start(self, worker: Any) -> None:
        threading.Thread(target=self.courier.run, name="courier", daemon=True).start()

    def stop(self, parent: Any) -> None:
        self.courier.stopping.set()

    terminate = stop


class Analyser(bootsteps.StartStopStep):
    """Apart from the pool, so that a long backtest keeps no run waiting."""

    requires = ("celery.worker.components:Pool",)

    def create(self, worker: Any) -> None:
        from hitl_site.analyst import Analyst

        self.analyst = Analyst()

    def start(self, worker: Any) -> None:
        threading.Thread(target=self.analyst.run, name="analyst", daemon=True).start()

    def stop(self, parent: Any) -> None:
        self.analyst.stop()

    terminate = stop


class Warden(bootsteps.StartStopStep):
    requires = ("celery.worker.components:Pool",)

    def include_if(self, worker: Any) -> bool:
        return bool(settings.HITL_PRODUCTION)

    def create(self, worker: Any) -> None:
        from agents.checkpoints.eviction import name_connections

        name_connections()

    def start(self, worker: Any) -> None:
        from agents.checkpoints.eviction import keep_watch

        def pool_processes() -> Any:
            return worker.pool.info.get("processes", ())

        threading.Thread(target=keep_watch, args=[pool_processes], daemon=True).start()


app.steps["worker"].update([Warden, Sweeper, Deliverer, Analyser])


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
