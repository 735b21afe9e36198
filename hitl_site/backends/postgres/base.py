"""Nothing here lives in a session, so a pooler in transaction mode may stand in between."""

import os
import select
from functools import lru_cache
from typing import Any

import psycopg
from django.db.backends.postgresql import base
from psycopg.pq import Conninfo, TransactionStatus

from approvals.sql.compiled import is_preparing
from hitl_site.backends.sharing import SharesConnections
from hitl_site.environment import AT_START

# Empty text means "not set" to libpq, except for these.
_UNSET = {"sslcertmode": "allow", "min_protocol_version": "3.0", "max_protocol_version": "3.0"}
_OPTIONS_AT_START = {
    option.envvar.decode(): (option.keyword.decode(), (option.val or b"").decode())
    for option in Conninfo.get_defaults()
    if option.envvar and option.keyword != b"service"
}


class _NumberingCursor(psycopg.RawCursor[Any]):
    """Sends the values apart from the statement. psycopg's own would parse a long one each time."""

    def execute(self, query: Any, params: Any = None, **options: Any) -> Any:
        return super().execute(query if params is None else _numbered(query), params, **options)


@lru_cache(maxsize=256)
def _numbered(sql: str) -> Any:
    return sql % tuple(f"${n + 1}" for n in range(sql.replace("%%", "").count("%s")))


class DatabaseWrapper(SharesConnections, base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        opened = super().get_new_connection(_as_at_start() | conn_params | {"autocommit": True})
        # A pooler makes up its own process id, and may lose a statement that was prepared.
        is_direct = (opened.info.backend_pid,) in opened.execute("SELECT pg_backend_pid()")
        opened.prepare_threshold = None
        vars(opened)["can_prepare"] = is_direct
        return opened

    def is_reusable(self, connection: psycopg.Connection[Any]) -> bool:
        if connection.pgconn.transaction_status != TransactionStatus.IDLE:
            return False
        # On an idle connection, all that can arrive is a goodbye.
        arrivals = select.poll()
        arrivals.register(connection.pgconn.socket, select.POLLIN)
        return not arrivals.poll(0)

    def create_cursor(self, name: str | None = None) -> Any:
        opened, prepares = self.connection, is_preparing()
        opened.cursor_factory = _NumberingCursor if prepares else base.Cursor
        opened.prepare_threshold = 1 if prepares and opened.can_prepare else None
        return super().create_cursor(name)

    def chunked_cursor(self) -> Any:
        """`iterator()` reads in a transaction of its own, where Django would hold a session."""
        if not self.get_autocommit():
            return super().chunked_cursor()
        reader = self.copy()
        reader.set_autocommit(False)
        cursor = reader.chunked_cursor()
        cursor.when_closed = reader.close
        return cursor


def _as_at_start() -> dict[str, str]:
    """libpq reads PGSSLMODE and the like at each connection, and an agent's .env may set them."""
    changed = {name for name, value in os.environ.copy().items() if AT_START.get(name) != value}
    return {
        keyword: value or _UNSET.get(keyword, "")
        for name, (keyword, value) in _OPTIONS_AT_START.items()
        if changed & {name, "PGSERVICE"}  # a service's file can set any of them
    }
