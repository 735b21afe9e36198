"""Run the web server, and in embedded mode a Celery worker inside it."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from celery.worker import state as worker_state
from django.conf import settings
from django.core.management import CommandError
from waitress.server import create_server

from hitl_site.celery import app, load_agents
from hitl_site.wsgi import application

WEB_THREADS = 8


def serve_embedded(host: str, port: int, when_ready: Callable[[], None]) -> None:
    try:
        server = create_server(
            application,
            host=host,
            port=port,
            threads=WEB_THREADS,
            # Django refuses a large body with a clear message; this stops an absurd one early.
            max_request_body_size=4 * settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
        )
    except (OSError, ValueError) as error:
        raise CommandError(
            f"Cannot listen on {host}:{port}. {error}. Try another --port."
        ) from None
    load_agents()
    worker: Any = app.WorkController(
        hostname="embedded@localhost", without_mingle=True, without_gossip=True
    )
    working = threading.Thread(target=worker.start, name="worker", daemon=True)
    working.start()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        when_ready()
        server.run()
    finally:
        # The exit status. Tools that are running finish first.
        worker_state.should_stop = 0  # type: ignore[assignment]
        working.join()


def serve_production(host: str, port: int) -> NoReturn:
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    workers = os.environ.get("WEB_CONCURRENCY", "2")
    options = ["--bind", address, "--workers", workers, "--threads", str(WEB_THREADS), "--preload"]
    os.execv(sys.executable, [sys.executable, "-Pm", "gunicorn", *options, "hitl_site.wsgi"])
