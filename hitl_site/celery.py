"""The Celery application. Its worker only takes messages: `worker.scheduler` sees to the runs."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any
from uuid import UUID

from celery import Celery, bootsteps, signals
from celery.worker import state as worker_state
from django.conf import settings

if TYPE_CHECKING:
    from hitl_site.worker.scheduler import Scheduler

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "hitl_site.settings")


class SiteCelery(Celery):
    """Celery lets variables such as CELERY_BROKER_URL win, and an agent may have set those."""

    backend_cls = "disabled"
    scheduler: "Scheduler"  # in a worker

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_read(settings.CELERY_BROKER_URL, **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(settings.CELERY_BROKER_URL, **options)


app = SiteCelery("hitl_site")
app.config_from_object("django.conf:settings", namespace="CELERY")


def _offer_at_once(task: Any, *_: Any, **__: Any) -> Callable[..., None]:
    """In place of Celery's tracing and pool, which would take longer than the task."""

    def handle(message: Any, body: Any, *_: Any) -> None:
        message.ack()
        task.run(*(body["args"] if body else message.decode()[0]))

    return handle


# A message says only "look at this run", so a lost or repeated one does no harm.
@app.task(name="hitl.start_run", Strategy=staticmethod(_offer_at_once))
def start_run(run_id: str) -> None:
    app.scheduler.offer(UUID(run_id), has_begun=False)


@app.task(name="hitl.advance_run", Strategy=staticmethod(_offer_at_once))
def advance_run(run_id: str) -> None:
    app.scheduler.offer(UUID(run_id), has_begun=True)


class Work(bootsteps.StartStopStep):
    """Starts and stops the scheduler and the loops with Celery's worker."""

    requires = ("celery.worker.components:Pool",)

    def create(self, worker: Any) -> None:
        # Django is not set up yet when this module is imported.
        from agents.runtime.heartbeat_thread import HeartbeatThread
        from agents.storage.databases import close_all
        from approvals.core.runs.holders import Holder
        from hitl_site.restores.guard import check_when_database_answers
        from hitl_site.worker.loops import Loops
        from hitl_site.worker.scheduler import Scheduler

        check_when_database_answers()
        import_module("hitl_site.sdk")  # so that no runner has to
        self.heartbeat = HeartbeatThread(Holder(), is_worker=True)
        close_all()
        app.scheduler = Scheduler(worker.concurrency, self.heartbeat, _is_stopping)
        self.loops = Loops(self.heartbeat)

    def start(self, worker: Any) -> None:
        for part in (self.heartbeat, app.scheduler, self.loops):
            part.start()

    def stop(self, parent: Any) -> None:
        app.scheduler.drain()
        self.terminate(parent)

    def terminate(self, parent: Any) -> None:
        app.scheduler.end()
        self.loops.stop()
        self.heartbeat.stop()


def _is_stopping() -> bool:
    return worker_state.should_stop is not None


app.steps["worker"].add(Work)


@signals.setup_logging.connect
def keep_our_logging(**_: Any) -> None:
    """With no receiver here, Celery would add handlers of its own, which mask nothing."""


@signals.worker_init.connect
def take_messages_in_main_process(sender: Any, **_: Any) -> None:
    """Whatever `--pool` says, since that is where the scheduler is."""
    sender.pool_cls = "solo"
