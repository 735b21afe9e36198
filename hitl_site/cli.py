"""The `hitl` command: Django's command line, on a database that is ready for use."""

import errno
import gc
import os
import sys
from importlib.metadata import version

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, execute_from_command_line, get_commands
from django.db import OperationalError

from approvals.core.outages import outage_behind
from hitl_site.database import prepare_database
from hitl_site.logs import without_secrets

COMMANDS = {
    "serve": "Serve the dashboard and the API. Try `hitl serve --demo`",
    "worker": "Work on runs, in production mode",
    "adduser": "Add an admin, a reviewer, an auditor or an agent's account",
    "token": "Print a new API token",
    "recover": "Print a link that logs a person in once",
    "run": "Run an agent or a workflow file in this terminal",
    "resume": "Go on with a parked run, or retry a failed one",
    "policy": "Export the policy, or import a new version",
    "backtest": "Try a policy on past actions",
    "history": "Export past actions",
    "audit": "Verify or export the audit log",
    "prune": "Remove the content of old runs",
    "rekey": "Encrypt everything with the first key, so that older keys can go",
}
_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)
_DJANGOS_FLAGS = {
    *("--version", "--verbosity", "--settings", "--pythonpath"),
    *("--traceback", "--no-color", "--force-color"),
}


def main() -> None:
    match sys.argv[1:]:
        case [] | ["help" | "-h" | "--help"]:
            print(_overview())
        case ["version" | "--version"]:
            print(version("hitl-review"))
        case [command, *arguments]:
            try:
                _execute(command, arguments)
            except ImproperlyConfigured as error:
                sys.exit(f"Error: {error}")
            except KeyboardInterrupt:
                sys.exit(130)
            except BrokenPipeError:  # as with `| head`; the flush at exit must not fail too
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            except Exception as error:
                if problem := _storage_problem(error):
                    sys.exit(f"Error: {without_secrets(problem)}")
                raise


def _overview() -> str:
    commands = "\n".join(f"  {name:<10}{purpose}" for name, purpose in COMMANDS.items())
    return (
        f"usage: hitl COMMAND [options]\n\n{commands}\n\n"
        "`hitl COMMAND --help` says more. Django's commands work too, such as check, migrate and\n"
        "changepassword: `hitl help --commands` lists them."
    )


def _execute(command: str, arguments: list[str]) -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "hitl_site.settings")
    if command == "serve" and "--demo" in arguments:
        os.environ["HITL_EXAMPLES"] = "1"  # settings are read before arguments are
    if (arguments[0] if command == "help" else command) in COMMANDS:
        BaseCommand.suppressed_base_arguments = _DJANGOS_FLAGS  # from the help only
    gc.set_threshold(50_000)  # at Python's 700, a fifth of the start goes on collecting
    django.setup()
    if command in get_commands() and not {"-h", "--help"} & set(arguments):
        prepare_database(command, is_ours=command in COMMANDS)
    execute_from_command_line(sys.argv)
    sys.stdout.flush()


def _storage_problem(error: Exception) -> str | None:
    if isinstance(error, OSError) and error.errno in _CANNOT_WRITE:  # which may be any file
        return f"cannot use {error.filename or 'a file'}. {error.strerror}."
    outage = outage_behind(error)
    if not (outage or isinstance(error, OperationalError)):
        return None
    variable = "DATABASE_URL" if settings.HITL_PRODUCTION else "HITL_DATA_DIR"
    return f"{outage or 'the database cannot be used'}, so check {variable}. Details: {error}"
