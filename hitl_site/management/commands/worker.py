import os
import sys
import warnings
from typing import Any

from celery.exceptions import SecurityWarning
from celery.worker import state as worker_state
from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from hitl_site.celery import app


class Command(BaseCommand):
    help = "Migrate, then work on runs, pass deadlines and send notifications."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--concurrency",
            type=int,
            default=settings.CELERY_WORKER_CONCURRENCY,
            help="How many runs to work on at once (default: %(default)s).",
        )

    def handle(self, *, concurrency: int, **_: Any) -> None:
        if concurrency < 1:
            raise CommandError("--concurrency must be 1 or more.")
        if not settings.HITL_PRODUCTION:
            self.stderr.write(
                f"DATABASE_URL and REDIS_URL are not set, so this worker uses the embedded data in "
                f"{settings.HITL_DATA_DIR}. There, `hitl serve` needs no other worker."
            )
        # Celery's warning takes any unnamed group for root, and advises an option we do not have.
        warnings.simplefilter("ignore", SecurityWarning)
        if os.geteuid() == 0:
            self.stderr.write("Agents' code will run as root. Start the worker as another user.")
        self.stdout.write(f"The worker takes up to {concurrency} runs at once.")
        self.stdout.flush()
        alone: dict[str, Any] = {
            "without_mingle": True,
            "without_gossip": True,
            "without_heartbeat": True,
        }
        worker: Any = app.Worker(concurrency=concurrency, quiet=True, **alone)
        worker.start()
        # Celery counts Ctrl-C as a failure.
        sys.exit(worker.exitcode if worker_state.should_stop is None else 0)
