"""Aegra, an open LangGraph server, in its own environment."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.support.servers import free_port
from tests.support.waiting import wait_for

PYTHON = Path(sys.prefix) / "aegra" / "bin" / "python"


class Aegra:
    def __init__(self, postgres, project, folder, **env):
        if not PYTHON.exists():
            advice = "Install Python 3.12 or later, and run `make .venv/aegra/installed`."
            (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)
        self.folder, self.port = shutil.copytree(project, folder / "aegra"), str(free_port())
        self.url, self.log = f"http://127.0.0.1:{self.port}", self.folder / "aegra.log"
        self.database = postgres.new_database().replace("postgres:", "postgresql:")
        self.env = {"DATABASE_URL": self.database, "HOST": "127.0.0.1", "PORT": self.port}
        self.env |= {"OTEL_TARGETS": "", "LOG_LEVEL": "WARNING", **env}
        self.http, self.process = httpx.Client(base_url=self.url, timeout=60, trust_env=False), None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    def start(self):
        serve = [PYTHON, "-m", "uvicorn", "aegra_api.main:app", "--no-access-log"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*serve, "--host", "127.0.0.1", "--port", self.port],
                env=self.env,
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        wait_for(self._answers, "Aegra to start")
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.http.get("/health").is_success
