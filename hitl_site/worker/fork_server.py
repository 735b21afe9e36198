"""Start runner processes at once, from a process that has imported everything and has no threads.

The worker's main process cannot fork: a lock that one of its threads held would never be released
in the child. `multiprocessing`'s own fork server would spend seconds importing everything again.
"""

import gc
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn

_PID_BYTES = 8


class ForkServer:
    def __init__(self, main: Callable[[Connection], None]) -> None:
        """Call before this process has other threads, or any open connection."""
        self.requests, theirs = socket.socketpair()
        gc.freeze()  # or each child would copy the pages that it searches for garbage
        sys.stdout.flush()
        if os.fork() == 0:
            self.requests.close()
            _exit_after(lambda: _serve(theirs, main))
        theirs.close()

    def start_child(self) -> tuple[int, Connection]:
        """Its process id, and the other end of the pipe that `main` is given."""
        ours, theirs = Pipe()
        with theirs:
            socket.send_fds(self.requests, [b"."], [theirs.fileno()])
        if not (pid := self.requests.recv(_PID_BYTES, socket.MSG_WAITALL)):
            raise BrokenPipeError("The fork server has ended.")
        return int.from_bytes(pid), ours

    def close(self) -> None:
        """Kills every child. So does the death of this process."""
        self.requests.close()


def ignore_stop_signals() -> None:
    """systemd signals every process. The main one ends the others when they are done."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # a tool's own programs would inherit SIG_IGN


def kill_with_its_programs(child: int) -> None:
    """A program that a tool has started must not have its effect after the tool is given up."""
    for kill in (os.killpg, os.kill):  # for a moment, it has no group of its own
        with suppress(ProcessLookupError):
            kill(child, signal.SIGKILL)


def _serve(requests: socket.socket, main: Callable[[Connection], None]) -> None:
    children: set[int] = set()

    def reap(*_: object) -> None:
        with suppress(ChildProcessError):
            while pid := os.waitpid(-1, os.WNOHANG)[0]:
                children.discard(pid)

    os.setsid()  # to outlive a kill of the worker's group, and end the children
    ignore_stop_signals()
    signal.signal(signal.SIGCHLD, reap)
    try:
        while files := socket.recv_fds(requests, 1, 1)[1]:
            with Connection(files[0]) as pipe:
                if (pid := os.fork()) == 0:
                    os.setsid()  # which also keeps Ctrl-C from its tools' programs
                    requests.close()
                    os.set_inheritable(pipe.fileno(), False)
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    _exit_after(lambda: main(pipe))
            children.add(pid)
            requests.sendall(pid.to_bytes(_PID_BYTES))
    finally:
        for pid in children.copy():
            kill_with_its_programs(pid)


def _exit_after(work: Callable[[], None]) -> NoReturn:
    """Never returns into the parent's code, and waits for no thread that a graph has left."""
    try:
        work()
    except ConnectionError:  # the main process has gone
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)
