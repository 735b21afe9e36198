"""Know a SQLite database by empty files beside it. A copy of its own file is the same to the byte.

`start-…` is made anew at each start. The database holds its name and the time it was made, which
a copy does not keep. `event-…` names the latest audit event, so a database that lacks that event
is older, even if it was copied while the site ran and the site was then killed.
"""

import ctypes
import os
import re
import secrets
import struct
from functools import partial
from pathlib import Path
from typing import Any

from django.db import transaction

from approvals import audit
from approvals.models import AuditEvent, Run

_EVENT_FILE = re.compile(r"event-(\d+)-(\w+)")
_COPIED = "its files are a copy, or have been put back from one"
_OLDER = "it lacks changes that the site has already made"
# From statx(2). Python has no other way to a file's time of birth on Linux.
_AT_FDCWD, _STATX_BTIME, _STATX_SIZE, _BTIME_OFFSET = -100, 0x800, 256, 80


class SqliteEvidence:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        audit.recorded.connect(self._note_on_commit)

    def difference(self, stored: dict[str, Any] | None) -> str | None:
        if stored is None and not Run.objects.exists():
            return None  # a new database, beside the files of one that was deleted
        for _, number, digest in self._noted_events():
            if not AuditEvent.objects.filter(pk=number, digest=digest).exists():
                return _OLDER
        return None if stored is None or self._has_start_file(stored) else _COPIED

    def renew(self) -> dict[str, Any]:
        self.folder.mkdir(exist_ok=True)
        # Listed while the transaction keeps others out, and removed only once it has committed.
        outdated = [*self.folder.glob("start-*"), *self.folder.glob("event-*")]
        start = self.folder / f"start-{secrets.token_hex(8)}"
        start.touch()
        _write_to_disk(self.folder)
        transaction.on_commit(partial(self._replace, outdated, AuditEvent.objects.last()))
        return {"file": start.name, **made_at(start)}

    def _has_start_file(self, stored: dict[str, Any]) -> bool:
        try:
            times = made_at(self.folder / stored["file"])
        except (KeyError, FileNotFoundError):
            return False
        # The time of its last change is the second choice, since `chown -R` moves that too.
        best = "born" if "born" in times and "born" in stored else "changed"
        return bool(times[best] == stored[best])

    def _replace(self, outdated: list[Path], latest: AuditEvent | None) -> None:
        kept = self._note(latest) if latest else None
        for file in outdated:
            if file != kept:
                file.unlink(missing_ok=True)

    def _note_on_commit(self, event: AuditEvent, **_: Any) -> None:
        transaction.on_commit(lambda: self._note(event), robust=True)

    def _note(self, event: AuditEvent) -> Path:
        noted = self.folder / f"event-{event.pk}-{event.digest}"
        noted.touch()
        for file, number, _ in self._noted_events():
            if number < event.pk:
                file.unlink(missing_ok=True)
        return noted

    def _noted_events(self) -> list[tuple[Path, int, str]]:
        named = ((file, _EVENT_FILE.fullmatch(file.name)) for file in self.folder.glob("event-*"))
        return [(file, int(name[1]), name[2]) for file, name in named if name]


def _write_to_disk(folder: Path) -> None:
    """Or after a power cut, the database could name a file that was never stored."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def made_at(file: Path) -> dict[str, int]:
    """In nanoseconds: when it was last `changed`, and `born` where the system records that."""
    times = {"changed": file.stat().st_ctime_ns}
    statx = getattr(ctypes.CDLL(None), "statx", None)
    reply = ctypes.create_string_buffer(_STATX_SIZE)
    if statx and statx(_AT_FDCWD, os.fsencode(file), 0, _STATX_BTIME, reply) == 0:
        (answered,) = struct.unpack_from("I", reply)
        seconds, nanoseconds = struct.unpack_from("qI", reply, _BTIME_OFFSET)
        if answered & _STATX_BTIME and seconds:
            times["born"] = seconds * 10**9 + nanoseconds
    return times
