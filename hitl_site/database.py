"""Get the database ready for a command."""

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

_MANAGE_MIGRATIONS = ("makemigrations", "migrate", "showmigrations", "sqlmigrate")
_START_ACTIONS = ("serve", "worker", "run", "resume")
_RUN_GRAPHS = (*_START_ACTIONS, "prune", "rekey")


def prepare_database(command: str, *, is_ours: bool) -> None:
    if command not in _MANAGE_MIGRATIONS:
        _migrate_for(command, is_ours=is_ours)
    if is_ours:
        from hitl_site.keys import check_keys  # needs Django to be set up

        check_keys()
    if command in _START_ACTIONS:
        from hitl_site.restores.guard import check_at_start

        if settings.HITL_PRODUCTION and has_migrations_to_apply():
            raise ImproperlyConfigured("The database is of an earlier version. Run `hitl migrate`.")
        check_at_start()


def _migrate_for(command: str, *, is_ours: bool) -> None:
    # A passing command may set up an empty database, and must not upgrade a live one.
    is_passing = settings.HITL_PRODUCTION and command not in ("serve", "worker")
    if is_passing and (not is_ours or connection.introspection.table_names()):
        return
    if has_migrations_to_apply():
        call_command("migrate", verbosity=0, skip_checks=True)
    elif command in _RUN_GRAPHS:  # LangGraph's tables follow its own version
        from agents.storage.databases import set_up_checkpoints  # which takes a second to import
        from hitl_site.keys import check_keys

        check_keys()
        set_up_checkpoints()


def has_migrations_to_apply() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))
