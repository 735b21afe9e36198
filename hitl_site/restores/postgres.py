"""Know a PostgreSQL database by the numbers that its server gave it, which no dump holds."""

from typing import Any

from django.db import NotSupportedError, ProgrammingError, connection, transaction

from approvals.models import DatabaseIdentity

_TABLE = f"'{DatabaseIdentity._meta.db_table}'::regclass"
# Each part of the fingerprint: its query, and what a change in it means.
_PARTS = {
    "server": (
        "SELECT system_identifier::text FROM pg_control_system()",
        "it is on another PostgreSQL server",
    ),
    "database": (
        "SELECT oid::text FROM pg_database WHERE datname = current_database()",
        "it is a copy in a new PostgreSQL database",
    ),
    "table": (f"SELECT {_TABLE}::oid::text", "its tables have been dropped and made again"),
    "timeline": (
        "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)",
        "its server has been recovered to an earlier time, or replaced by a standby",
    ),
}


class PostgresEvidence:
    def __init__(self) -> None:
        self.refused: set[str] = set()

    def difference(self, stored: dict[str, Any] | None) -> str | None:
        if stored is None or _is_being_loaded():
            return None
        if "database" not in stored:
            return "it was moved here from SQLite"
        changed = (name for name, now in self.renew().items() if stored.get(name, now) != now)
        return next((_PARTS[name][1] for name in changed), None)

    def renew(self) -> dict[str, Any]:
        fingerprint = {}
        for name in (name for name in _PARTS if name not in self.refused):
            try:
                with transaction.atomic():
                    fingerprint[name] = _ask(_PARTS[name][0])
            except (NotSupportedError, ProgrammingError):
                if name in ("database", "table"):
                    raise
                self.refused.add(name)  # some hosted servers keep these functions to themselves
        return fingerprint


def _is_being_loaded() -> bool:
    """A restore makes the indexes after it has loaded every row."""
    return not _ask(f"SELECT relhasindex FROM pg_class WHERE oid = {_TABLE}")


def _ask(query: str) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchone()[0]
