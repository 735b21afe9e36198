"""Get the database ready for a command."""

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

_MANAGE_MIGRATIONS = ("makemigrations", "migrate", "showmigrations", "sqlmigrate")
_RUN_GRAPHS = ("serve", "worker", "run", "resume", "prune")


def prepare_database(command: str, *, is_ours: bool) -> None:
    if command in _MANAGE_MIGRATIONS:
        return
    # A passing command may set up an empty database, and must not upgrade a live one.
    is_passing = settings.HITL_PRODUCTION and command not in ("serve", "worker")
    if is_passing and (not is_ours or connection.introspection.table_names()):
        return
    # Migrating imports LangGraph to set up its tables, which takes a second.
    if command in _RUN_GRAPHS or has_migrations_to_apply():
        call_command("migrate", verbosity=0, skip_checks=True)


def has_migrations_to_apply() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))
