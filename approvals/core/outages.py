"""Say in plain words why nothing can be stored. The words hold no path or address."""

import errno
import os
import resource
import sqlite3
import tempfile
from pathlib import Path

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection

from approvals.core.errors import Refusal, ServerFailed, Unavailable
from approvals.encryption import MissingKey

FULL = "the disk is full"
READ_ONLY = "the database is read-only"
FOLDER_IS_READ_ONLY = "the data folder is read-only"
NO_ANSWER = "the database does not answer"
ROOM_NEEDED = 2**20

_BY_ERRNO = dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), FULL)
_BY_SQLITE_CODE = {
    sqlite3.SQLITE_FULL: FULL,
    sqlite3.SQLITE_IOERR: "the disk is full or failing",
    sqlite3.SQLITE_READONLY: "the database or its folder is read-only",
    sqlite3.SQLITE_CANTOPEN: "the database cannot be opened, so its folder may be read-only",
    sqlite3.SQLITE_BUSY: "another process keeps the database locked",
    sqlite3.SQLITE_CORRUPT: "the database is damaged",
    sqlite3.SQLITE_NOTADB: "the database is damaged",
}
_BY_SQLSTATE = {
    "53100": "the database's disk is full",
    "25006": READ_ONLY,
    "42501": "the database's user lacks a permission",
}
# The classes of PostgreSQL's errors about connections, resources, shutdown and the system.
_OF_THE_SERVER = ("08", "53", "57", "58")
_TRY_WRITING = "UPDATE approvals_databaseidentity SET id = id WHERE false"
# Each commit empties this table, so each insert needs a new page on the disk.
_TRY_POSTGRES = f"""
DO $$ BEGIN
    {_TRY_WRITING};
    IF has_database_privilege(current_database(), 'TEMPORARY') THEN
        CREATE TEMPORARY TABLE IF NOT EXISTS hitl_readiness (n integer) ON COMMIT DELETE ROWS;
        INSERT INTO hitl_readiness VALUES (1);
    END IF;
END $$
"""


def refusal_for(error: BaseException | None) -> Refusal:
    """What to tell a caller whose request raised this."""
    if outage := outage_behind(error):
        drop_connection()
        return Unavailable(outage)
    return Unavailable("its log says why") if isinstance(error, MissingKey) else ServerFailed()


def outage_behind(error: BaseException | None) -> str | None:
    """None if it has another cause, such as a bug."""
    while error is not None:
        if found := _outage_in(error):
            return found
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return None


def _outage_in(error: BaseException) -> str | None:
    if isinstance(error, sqlite3.Error):
        return _BY_SQLITE_CODE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
    if state := getattr(error, "sqlstate", None):
        return _BY_SQLSTATE.get(state, NO_ANSWER if state[:2] in _OF_THE_SERVER else None)
    if isinstance(error, OperationalError | InterfaceError):
        cause = error.__cause__
        has_a_code = isinstance(cause, sqlite3.Error) or getattr(cause, "sqlstate", None)
        return None if has_a_code else NO_ANSWER
    if isinstance(error, OSError) and error.errno in (errno.EROFS, errno.EACCES):
        is_ours = Path(str(error.filename)).is_relative_to(settings.HITL_DATA_DIR)
        return FOLDER_IS_READ_ONLY if is_ours else None
    return _BY_ERRNO.get(error.errno or 0) if isinstance(error, OSError) else None


def present_outage() -> str | None:
    """Tries to write, and leaves nothing behind. Call on a migrated database."""
    try:
        is_sqlite = connection.vendor == "sqlite"
        if is_sqlite and (found := _try_folder(settings.HITL_DATA_DIR)):
            drop_connection()
            return found
        with connection.cursor() as cursor:
            cursor.execute(_TRY_WRITING if is_sqlite else _TRY_POSTGRES)
    except Exception as error:
        if found := outage_behind(error):
            drop_connection()
            return found
        raise
    return None


def drop_connection() -> None:
    """A connection that was made to a read-only database stays so after the cause is mended."""
    if not connection.in_atomic_block:
        connection.close_pool()  # type: ignore[attr-defined]


def _try_folder(folder: Path) -> str | None:
    databases = [*folder.glob("*.sqlite3"), *folder.glob("*.sqlite3-wal")]
    if any(map(_is_read_only, [folder, folder / "identity", folder / "locks"])):
        return FOLDER_IS_READ_ONLY
    if any(map(_is_read_only, databases)):
        return READ_ONLY
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(bytes(ROOM_NEEDED))
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    if limit != resource.RLIM_INFINITY and any(_size(db) + ROOM_NEEDED > limit for db in databases):
        return "the database has reached the limit on a file's size"
    return None


def _is_read_only(path: Path) -> bool:
    return not os.access(path, os.W_OK) and path.exists()


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:  # SQLite removes its log with the last connection
        return 0
