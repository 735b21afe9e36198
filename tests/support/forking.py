"""Start `hitl` by forking a process that has already imported the libraries.

Importing them is two thirds of a start, and the tests start hundreds of processes. Each is still a
process of its own, with its own settings, signals and exit status.
"""

import gc
import json
import os
import select
import signal
import socket
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

# None of these reads the site's settings.
PRELOADED = """
    hitl_site.sdk approvals.policy.evaluator agents.internals.hooks.tools langchain.agents
    langgraph.checkpoint.postgres langgraph.checkpoint.sqlite langgraph_sdk.runtime numpy
    django.contrib.admin django.core.handlers.wsgi django.db.migrations.executor
    django.db.backends.sqlite3.base django.db.backends.postgresql.base django.template.defaulttags
    celery.apps.worker celery.bin.celery celery.concurrency.prefork kombu.transport.redis uvicorn
    apprise babel.numbers jinja2.sandbox markdown_it prometheus_client requests standardwebhooks
""".split()  # noqa: SIM905


class Forked:
    """The part of `subprocess.Popen` that the tests use. It leads a session of its own."""

    def __init__(self, args, env, cwd, stdin, stdout, stderr):
        self.returncode, (ours, theirs) = None, socket.socketpair()
        with theirs:
            files = [file.fileno() for file in (theirs, stdin, stdout, stderr)]
            socket.send_fds(_parent(), [b"."], files)
        ours.sendall(json.dumps([list(map(str, args)), env, str(cwd)]).encode() + b"\n")
        self.replies = ours.makefile("rb", buffering=0)
        ours.close()
        self.pid = int(self.replies.readline())

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self.replies], [], [], timeout)[0]:
            with self.replies:
                self.returncode = int(self.replies.readline())
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired("hitl", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def _parent():
    """It ends when this process does, since its socket then closes."""
    ours, theirs = socket.socketpair()
    with theirs:
        _parent.process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs)
    return ours


def _wait_to_become_a_child():
    """Returns only in a child, with its arguments."""
    requests = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while files := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return _become_a_child(*files)
        for file in files:
            os.close(file)
    os._exit(0)


def _become_a_child(reply, *streams):
    """The process in between stays to pass on the exit status."""
    with socket.socket(fileno=reply) as asker, asker.makefile() as lines:
        args, env, cwd = json.loads(lines.readline())
        if pid := os.fork():
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            asker.sendall(b"%d\n" % status, socket.MSG_NOSIGNAL)
            os._exit(0)
        os.setsid()
        asker.sendall(b"%d\n" % os.getpid())
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    return args


if __name__ == "__main__":
    for module in PRELOADED:
        import_module(module)
    gc.freeze()
    sys.argv = _wait_to_become_a_child()
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    sys.exit(import_module("hitl_site.cli").main())
