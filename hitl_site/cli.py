"""The `hitl` command: Django's command line, on a database that is ready for use."""

import os
import sys

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command, execute_from_command_line, get_commands
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from hitl_site.logs import without_secrets

_MANAGE_MIGRATIONS = ("makemigrations", "migrate", "showmigrations", "sqlmigrate")
_RUN_GRAPHS = ("serve", "worker", "run", "resume", "prune")


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "hitl_site.settings")
    command, *arguments = sys.argv[1:] or ["help"]
    if command == "serve" and "--demo" in arguments:
        os.environ["HITL_EXAMPLES"] = "1"  # settings are read before arguments are
    try:
        django.setup()
        if command in get_commands() and not {"-h", "--help"} & set(arguments):
            _prepare_database(command)
        execute_from_command_line(sys.argv)
    except ImproperlyConfigured as error:
        sys.exit(f"Error: {error}")
    except OperationalError as error:
        sys.exit(_database_problem(error))
    except KeyboardInterrupt:
        sys.exit(130)


def _database_problem(error: OperationalError) -> str:
    variable = "DATABASE_URL" if settings.HITL_PRODUCTION else "HITL_DATA_DIR"
    return f"Error: the database cannot be used, so check {variable}. {without_secrets(str(error))}"


def _prepare_database(command: str) -> None:
    if command in _MANAGE_MIGRATIONS:
        return
    if settings.HITL_PRODUCTION and command not in ("serve", "worker"):
        # A passing command may set up an empty database, and must not upgrade a live one.
        is_ours = get_commands()[command] in ("hitl_site", "agents", "approvals")
        if not is_ours or connection.introspection.table_names():
            return
    # Migrating imports LangGraph to set up its tables, which takes a second.
    if command in _RUN_GRAPHS or _has_unapplied_migrations():
        call_command("migrate", verbosity=0, skip_checks=True)


def _has_unapplied_migrations() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))
