"""Run the web server, and in embedded mode a Celery worker inside it."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

import uvicorn
from celery.worker import state as worker_state
from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from agents.loading.manifest import NO_AGENTS, list_agents
from agents.storage.databases import close_all
from approvals.models import User
from hitl_site import environment
from hitl_site.asgi import application
from hitl_site.celery import app
from hitl_site.open_files import allow_many_sockets
from hitl_site.web.gateway import mcp_servers
from hitl_site.web.server import OPTIONS

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Command(BaseCommand):
    help = "Migrate, and serve the site. In embedded mode, also work on runs."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.allow_abbrev = False  # `hitl` looks for --demo before the settings load
        parser.add_argument("--host", default="127.0.0.1", help="Default: %(default)s")
        parser.add_argument("--port", type=int, default=8000, help="Default: %(default)s")
        parser.add_argument(
            "--demo", action="store_true", help="Load the examples, with simulated work to review."
        )
        parser.add_argument(
            "--concurrency",
            type=int,
            help="In embedded mode, how many runs to work on at once "
            f"(default: {settings.CELERY_WORKER_CONCURRENCY}).",
        )

    def handle(
        self, *, host: str, port: int, demo: bool, concurrency: int | None, **_: Any
    ) -> None:
        if concurrency is not None and settings.HITL_PRODUCTION:
            raise CommandError("In production mode, give --concurrency to `hitl worker`.")
        if concurrency is not None and concurrency < 1:
            raise CommandError("--concurrency must be 1 or more.")
        if not 1 <= port <= 65_535:
            raise CommandError(f"--port must be from 1 to 65535, not {port}.")
        address = settings.HITL_BASE_URL or f"http://{_browsable(host)}:{port}"
        settings.HITL_SERVED_AT = address
        settings.ALLOWED_HOSTS.append(_browsable(host))

        def announce() -> None:
            lines = _prepare_demo() if demo else _first_steps()
            self.stdout.write("\n".join([f"HITL Review is at {address}", *lines]))
            self.stdout.flush()

        allow_many_sockets()
        if settings.HITL_PRODUCTION:
            _serve_production(host, port, announce)
        _serve_embedded(host, port, concurrency, announce)


def _browsable(host: str) -> str:
    if host in ("0.0.0.0", "::"):
        return "localhost"
    return f"[{host}]" if ":" in host else host


def _prepare_demo() -> list[str]:
    from agents.examples.demo import prepare_demo  # its models exist only with the examples on

    return prepare_demo()


def _first_steps() -> list[str]:
    agents, servers = list_agents(), mcp_servers()
    lines = [f"Agents: {', '.join(agents)}"] if agents else [] if servers else [NO_AGENTS]
    lines += [f"MCP gateway: {settings.HITL_SERVED_AT}/mcp/{server.name}" for server in servers]
    if not User.objects.deciders().exists():
        lines.append("Nobody can log in yet. Add yourself with: hitl adduser NAME --role admin")
    return lines


def _serve_embedded(
    host: str, port: int, concurrency: int | None, when_ready: Callable[[], None]
) -> None:
    # First, since it forks, and its processes must not inherit the server's socket.
    worker: Any = app.WorkController(
        hostname="embedded@localhost",
        concurrency=concurrency,
        without_mingle=True,
        without_gossip=True,
    )
    listening = _listen(host, port)
    server = uvicorn.Server(uvicorn.Config(application, **OPTIONS))
    working = threading.Thread(target=_work, args=[worker], name="worker", daemon=True)
    working.start()
    try:
        for number in _STOP_SIGNALS:
            signal.signal(number, _stop)
        app.scheduler.wait_until_loaded()
        when_ready()
        server.run([listening])  # once it has stopped, it raises the signal again
    finally:
        worker_state.should_stop = 0  # type: ignore[assignment]  # the exit status
        if app.scheduler.in_hand():
            print("Finishing the runs in hand. Press Ctrl-C to stop at once.", file=sys.stderr)
        working.join()
        close_all()


def _work(worker: Any) -> None:
    worker.start()
    if worker_state.should_stop is None:  # it has logged why. A process manager starts us again
        os._exit(1)


def _stop(*_: Any) -> NoReturn:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process, as a crash would
    sys.exit()


def _serve_production(host: str, port: int, when_ready: Callable[[], None]) -> NoReturn:
    processes = str(environment.web_processes())
    _listen(host, port).close()  # gunicorn would find out only after the announcement
    when_ready()
    os.environ |= {environment.SERVED_AT: settings.HITL_SERVED_AT, "WEB_CONCURRENCY": processes}
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    options = ["--bind", address, "--preload", "--no-control-socket"]
    options += ["--worker-class", "hitl_site.web.server.Worker"]
    options += ["--config", "python:hitl_site"]  # which has none, so a gunicorn.conf.py is not read
    os.execv(sys.executable, [sys.executable, "-Pm", "gunicorn", *options, "hitl_site.asgi"])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family)
    except (OSError, ValueError) as error:
        cause = str(error).rstrip(".")
        raise CommandError(
            f"Cannot listen on {host}:{port}. {cause}. Try another --port or --host."
        ) from None
    # asyncio sets this only on sockets of its own. Without it, each reply is 40 ms late.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
