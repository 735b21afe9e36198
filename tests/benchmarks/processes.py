"""What a process and its children use, as Linux reports it."""

import os
from contextlib import suppress
from pathlib import Path

# Places in /proc/PID/stat, counted from after the program's name.
_PARENT, _CPU_TICKS, _THREADS, _RESIDENT_PAGES = 1, slice(11, 15), 17, 21


def cpu_seconds(process):
    ticks = sum(int(ticks) for stat in _family(process.pid) for ticks in stat[_CPU_TICKS])
    return ticks / os.sysconf("SC_CLK_TCK")


def megabytes(process):
    pages = sum(int(stat[_RESIDENT_PAGES]) for stat in _family(process.pid))
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def threads(process):
    return sum(int(stat[_THREADS]) for stat in _family(process.pid))


def _family(pid):
    stats = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # it has just ended
            stats[file.parent.name] = file.read_text().rpartition(")")[2].split()
    family = [str(pid)]
    for member in family:
        family += [child for child, stat in stats.items() if stat[_PARENT] == member]
    return [stats[member] for member in family]
