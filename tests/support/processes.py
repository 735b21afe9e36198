import os
from contextlib import suppress
from pathlib import Path


def children_of(pid):
    """Those of its main thread."""
    with suppress(OSError):
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return []


def runners_of(worker):
    """The children of its fork server."""
    return [runner for server in children_of(worker.pid) for runner in children_of(server)]


def signal_all(pid, number):
    """The process and all below it, as when their host dies or freezes."""
    family = [pid]
    for member in family:
        family += children_of(member)
    for member in family:
        for send in (os.killpg, os.kill):
            with suppress(ProcessLookupError):
                send(member, number)
                break


def worker_of(runner):
    for _ in range(2):
        runner = int(Path(f"/proc/{runner}/stat").read_text().rpartition(")")[2].split()[1])
    return runner
