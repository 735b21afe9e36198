"""The times of a file that no program can set, so that a copy always has others."""

import ctypes
import os
import struct
from pathlib import Path

# From statx(2). Python has no other way to a file's time of birth on Linux.
_AT_FDCWD, _STATX_BTIME, _STATX_SIZE, _BTIME_OFFSET = -100, 0x800, 256, 80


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
