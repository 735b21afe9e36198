"""Run the web server, and in embedded mode a Celery worker inside it."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from celery.worker import state as worker_state
from django.conf import settings
from django.core.management import CommandError
from waitress.server import create_server

from hitl_site import environment
from hitl_site.celery import app, load_agents
from hitl_site.wsgi import application

WEB_THREADS = 8
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def serve_embedded(host: str, port: int, when_ready: Callable[[], None]) -> None:
    with _explained(host, port):
        server = create_server(
            application,
            host=host,
            port=port,
            threads=WEB_THREADS,
            # Django refuses a large body with a clear message; this stops an absurd one early.
            max_request_body_size=4 * settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
            clear_untrusted_proxy_headers=False,  # as under gunicorn, the settings decide
        )
    load_agents()
    worker: Any = app.WorkController(
        hostname="embedded@localhost", without_mingle=True, without_gossip=True
    )
    working = threading.Thread(target=worker.start, name="worker", daemon=True)
    working.start()
    try:
        for number in _STOP_SIGNALS:
            signal.signal(number, _stop)
        when_ready()
        server.run()
    finally:
        worker_state.should_stop = 0  # type: ignore[assignment]  # the exit status
        if worker_state.active_requests:
            print("Finishing the runs in hand. Press Ctrl-C to stop at once.", file=sys.stderr)
        working.join()


def _stop(*_: Any) -> NoReturn:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process, as a crash would
    sys.exit()


def serve_production(host: str, port: int, when_ready: Callable[[], None]) -> NoReturn:
    is_ipv6, processes = ":" in host, str(environment.web_processes())
    with _explained(host, port):  # gunicorn would find out only after the announcement
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    when_ready()
    os.environ |= {environment.SERVED_AT: settings.HITL_SERVED_AT, "WEB_CONCURRENCY": processes}
    address = f"[{host}]:{port}" if is_ipv6 else f"{host}:{port}"
    options = ["--bind", address, "--threads", str(WEB_THREADS), "--preload", "--no-control-socket"]
    options += ["--config", "python:hitl_site"]  # which has none, so a gunicorn.conf.py is not read
    os.execv(sys.executable, [sys.executable, "-Pm", "gunicorn", *options, "hitl_site.wsgi"])


@contextmanager
def _explained(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).rstrip(".")
        raise CommandError(
            f"Cannot listen on {host}:{port}. {cause}. Try another --port or --host."
        ) from None
