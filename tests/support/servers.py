"""PostgreSQL and Redis, started for the tests on free loopback ports."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest
import redis

from tests.support.waiting import wait_for


def free_port():
    """Below the ports that outgoing connections take, since it is only used a moment later."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", 11_000 + secrets.randbelow(21_000)))
            return probe.getsockname()[1]


def require_program(name, package, also_in=()):
    """Its path. Without it the test is skipped, or fails under CI."""
    path = os.pathsep.join([os.environ["PATH"], *map(str, also_in)])
    if found := shutil.which(name, path=path):
        return found
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"This test needs {name}. On Debian: apt-get install {package}")


class Postgres:
    def __init__(self, *settings):
        self.settings = [f"--{setting}" for setting in ("fsync=off", *settings)]
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb = require_program("initdb", "postgresql", debian)
        self.program = Path(initdb).resolve().with_name("postgres")
        self.folder, self.port = tempfile.mkdtemp(prefix="hitl-postgres-"), free_port()
        self.options = {"cwd": self.folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self.folder, "nobody")
            self.options["user"] = "nobody"
        command = [initdb, "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([*command, "--no-locale"], check=True, **self.options)
        self.start()

    def start(self):
        command = [
            self.program,
            "-D",
            "data",
            "-p",
            str(self.port),
            "-h",
            "127.0.0.1",
            "-k",
            self.folder,
        ]
        command += self.settings
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.options)
        wait_for(self._answers, "PostgreSQL to start")

    def _answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
            return True

    def url(self, database):
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self, like="/template1"):
        name = f"site_{uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {like.rpartition('/')[2]}")
        return self.url(name)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)


class Redis:
    def __init__(self, *options):
        self.options = list(map(str, options))
        self.program, self.port = require_program("redis-server", "redis-server"), free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        self.start()

    def start(self):
        command = [self.program, "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self.process = subprocess.Popen([*command, *self.options], stdout=subprocess.DEVNULL)
        wait_for(self._answers, "Redis to start")

    def _answers(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()

    def become_replica(self):
        """As in a failover. Its new primary is a port on which nothing listens."""
        self.client.replicaof("127.0.0.1", free_port())

    def become_primary(self):
        self.client.replicaof("NO", "ONE")

    def stop(self):
        self.process.kill()
        self.process.wait()
