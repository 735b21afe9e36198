"""What `hitl run` and `hitl resume` have in common."""

import os
import pwd
import re
import sys
from dataclasses import dataclass
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import transaction

from agents.loading.importing import LoadError
from agents.loading.manifest import ManifestError
from agents.protocol.loopback import route_clients_here
from agents.runtime.heartbeat_thread import HeartbeatThread
from agents.runtime.registry import LoadedAgent
from agents.terminal.flags import add_flags
from agents.terminal.keyboard import Keyboard
from agents.terminal.report import Report
from agents.terminal.screen import Screen
from agents.terminal.session import Exit, Session, Update
from agents.workflows.source import WorkflowError
from approvals import audit
from approvals.accounts.users import account_named
from approvals.core.errors import Forbidden, Refusal
from approvals.core.runs.holders import Holder
from approvals.core.runs.wakeups import as_own_worker
from approvals.models import Role, Run, User
from approvals.models.accounts import TERMINAL_SUFFIX
from approvals.values.text import spell_out


class Misuse(Exception):
    pass


@dataclass(frozen=True)
class Job:
    run: Run
    agent: LoadedAgent
    update: Update | None = None


class TerminalCommand(BaseCommand):
    requires_system_checks = ()  # a bad langgraph.json is reported below, with its own exit code

    def add_arguments(self, parser: CommandParser) -> None:
        parser.allow_abbrev = False
        add_flags(parser)

    def prepare(self, flags: dict[str, Any], user: User) -> Job:
        raise NotImplementedError

    def handle(self, **flags: Any) -> None:
        screen = Screen("stream" if flags["stream"] else flags["display_format"])
        heartbeat = HeartbeatThread(Holder(), is_worker=False)
        heartbeat.start()
        route_clients_here()
        try:
            with as_own_worker():
                user = terminal_user()
                with screen.agent_prints_aside():
                    job = self.prepare(flags, user)
                code = Session(
                    Report(job.run, job.agent, screen),
                    Keyboard(screen, flags["input_timeout"]),
                    user,
                    heartbeat.holder.id,
                    auto_continue=flags["auto_continue"],
                    reads_piped_answers=flags["interactive"],
                    update=job.update,
                ).attend()
        except (Misuse, Refusal, LoadError, ManifestError, WorkflowError) as error:
            raise CommandError(spell_out(str(error)), returncode=Exit.USAGE) from None
        finally:
            heartbeat.stop()
        if code != Exit.COMPLETED:
            sys.exit(int(code))


@transaction.atomic
def terminal_user() -> User:
    """Never a login of the same name, whose groups anyone with that system user would gain."""
    name = re.sub(r"[^\w.@+-]", "_", _system_user()) + TERMINAL_SUFFIX
    user = account_named(name, Role.REVIEWER, audit.TERMINAL)
    if not user.is_active:
        raise Forbidden(f"The account {user} has been deactivated.")
    return user


def _system_user() -> str:
    # Not getpass.getuser(), which believes $USER.
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # containers often run under a number with no name
        return f"uid{os.getuid()}"
