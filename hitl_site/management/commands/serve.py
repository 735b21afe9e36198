from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from agents.loading.manifest import NO_AGENTS, list_agents
from approvals.models import User
from hitl_site.servers import serve_embedded, serve_production


class Command(BaseCommand):
    help = "Migrate, and serve the dashboard and the API. In embedded mode, also work on runs."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.allow_abbrev = False  # `hitl` looks for --demo before the settings load
        parser.add_argument("--host", default="127.0.0.1", help="Default: %(default)s")
        parser.add_argument("--port", type=int, default=8000, help="Default: %(default)s")
        parser.add_argument(
            "--demo", action="store_true", help="Load the examples, with simulated work to review."
        )

    def handle(self, *, host: str, port: int, demo: bool, **_: Any) -> None:
        if not 1 <= port <= 65_535:
            raise CommandError(f"--port must be from 1 to 65535, not {port}.")
        address = settings.HITL_BASE_URL or f"http://{_browsable(host)}:{port}"
        settings.HITL_SERVED_AT = address
        settings.ALLOWED_HOSTS.append(_browsable(host))

        def announce() -> None:
            lines = _prepare_demo() if demo else _first_steps()
            self.stdout.write("\n".join([f"HITL Review is at {address}", *lines]))
            self.stdout.flush()

        if settings.HITL_PRODUCTION:
            serve_production(host, port, announce)
        serve_embedded(host, port, announce)


def _browsable(host: str) -> str:
    if host in ("0.0.0.0", "::"):
        return "localhost"
    return f"[{host}]" if ":" in host else host


def _prepare_demo() -> list[str]:
    from agents.examples.demo import prepare_demo  # its models exist only with the examples on

    return prepare_demo()


def _first_steps() -> list[str]:
    agents = list_agents()
    lines = [f"Agents: {', '.join(agents)}" if agents else NO_AGENTS]
    if not User.objects.deciders().exists():
        lines.append("Nobody can log in yet. Add yourself with: hitl adduser NAME --role admin")
    return lines
