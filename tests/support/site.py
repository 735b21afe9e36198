"""The whole product as separate processes, started the way users start it."""

import atexit
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryFile

import httpx

from tests.support.forking import Forked
from tests.support.processes import signal_all
from tests.support.servers import Redis, free_port
from tests.support.waiting import wait_for

PASSWORD = "correct-horse-battery"
HITL = Path(sys.executable).with_name("hitl")
KEY = "0123456789abcdef" * 4
USERS = {
    "admin": ("admin", []),
    "reviewer": ("reviewer", []),
    "finance1": ("reviewer", ["finance"]),
    "finance2": ("reviewer", ["finance"]),
    "app": ("agent", []),
}
_ADD_USERS = f"""
import json
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from approvals.accounts.users import add_user, issue_token
PBKDF2PasswordHasher.iterations = 1
tokens = {{}}
for name, (role, groups) in {USERS!r}.items():
    user = add_user(name, role, actor="test", groups=groups, password={PASSWORD!r})
    tokens[name] = issue_token(user, "test")
print(json.dumps(tokens))
"""


@cache
def _prepared(postgres):
    """A migrated site with its users, for others to copy. It saves each of them two processes."""
    folder = tempfile.mkdtemp(prefix="hitl-prepared-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with Site(folder, postgres, quick=False) as site:
        site.hitl("migrate", "--skip-checks")
        site.add_users()
    return site


class Site:
    """Embedded, or in production mode when given a PostgreSQL server."""

    def __init__(self, folder, postgres=None, program=None, quick=True, **env):
        self.folder, self.port = Path(folder), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.program = program or HITL
        self.log = self.folder / "site.log"
        self.processes, self.tokens, self.redis = [], {}, None
        self.postgres, self.is_untouched = postgres, True
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("HITL_", "DJANGO_", "CELERY_"))
        }
        self.env = inherited | {"HITL_DATA_DIR": str(self.folder / "data")}
        if quick and not program:
            self.env["DJANGO_SETTINGS_MODULE"] = "tests.support.site_settings"
        if postgres:
            self.redis = Redis()
            self.env |= {
                "DATABASE_URL": postgres.new_database(),
                "REDIS_URL": self.redis.url,
                "HITL_SECRET_KEY": "only-for-tests",
                "HITL_ENCRYPTION_KEY": KEY,
            }
        self.env |= {name: str(value) for name, value in env.items()}
        self.http = httpx.Client(base_url=f"{self.url}/api/v1", timeout=60, trust_env=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.http.close()
        if self.redis:
            self.redis.stop()
        if self.log.exists():
            print(self.log.read_text())  # pytest shows it beside a failure

    # Processes

    def hitl(self, *args, input="", check=True):
        self.is_untouched = False
        with TemporaryFile("w+") as stdin, TemporaryFile("w+") as out, TemporaryFile("w+") as err:
            stdin.write(input)
            stdin.seek(0)
            status = self._start([self.program, *args], stdin, out, err).wait()
            out.seek(0)
            err.seek(0)
            done = subprocess.CompletedProcess(args, status, out.read(), err.read())
        assert not (check and done.returncode), done.stderr
        return done

    def spawn(self, *command):
        self.is_untouched = False
        with self.log.open("a") as log, Path(os.devnull).open() as nothing:
            self.processes.append(self._start(command, nothing, log, log))
        return self.processes[-1]

    def _start(self, command, stdin, stdout, stderr):
        streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        # Python reads its own variables only as it starts.
        is_as_usual = all(
            os.environ.get(n) == v for n, v in self.env.items() if n.startswith("PYTHON")
        )
        start = (
            Forked
            if command[0] == HITL and is_as_usual
            else partial(subprocess.Popen, start_new_session=True)
        )
        return start(list(map(str, command)), env=self.env, cwd=self.folder, **streams)

    def start(self, *serve_flags, workers=1, concurrency=None):
        if self.is_untouched and not self.tokens and "--demo" not in serve_flags:
            self._copy(_prepared(self.postgres))
        if concurrency and not self.redis:
            serve_flags += ("--concurrency", concurrency)
        self.server = self.spawn(self.program, "serve", "--port", self.port, *serve_flags)
        for _ in range(workers if self.redis else 0):
            self.start_worker(concurrency)
        return self.wait_until_up()

    def _copy(self, other):
        self.tokens = dict(other.tokens)
        if self.postgres:
            self.env["DATABASE_URL"] = self.postgres.new_database(like=other.env["DATABASE_URL"])
        else:
            shutil.copytree(other.env["HITL_DATA_DIR"], self.env["HITL_DATA_DIR"])

    def add_users(self):
        self.tokens = json.loads(self.shell(_ADD_USERS))

    def start_worker(self, concurrency=None):
        return self.spawn(
            self.program, "worker", *["--concurrency", concurrency] * bool(concurrency)
        )

    def wait_until_up(self):
        wait_for(self._answers, "the server to start")
        if not self.tokens:
            self.add_users()
        return self

    def _answers(self):
        assert self.server.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.http.get(f"{self.url}/healthz").is_success

    def shell(self, code):
        return self.hitl("shell", "--no-imports", "--verbosity=0", "--command", code).stdout

    def kill(self):
        """SIGKILL for the server, the workers and their children."""
        while self.processes:
            process = self.processes.pop()
            signal_all(process.pid, signal.SIGKILL)
            process.wait()

    def log_in(self, name="admin", password=PASSWORD):
        """An HTTP client with a session, for pages."""
        browser = httpx.Client(base_url=self.url, trust_env=False, follow_redirects=True)
        login, form = browser.get("/").url, {"username": name, "password": password}
        browser.post(login, data=form | {"csrfmiddlewaretoken": browser.cookies["hitl_csrf"]})
        return closing(browser)

    def demo_password(self):
        printed = wait_for(lambda: re.search(r"Password: (\S+)", self.log.read_text()), "the login")
        return printed[1]

    # The API

    def get(self, path, user="reviewer", **query):
        return self.http.get(path, params=query, headers=self._as(user))

    def post(self, path, body=None, user="reviewer"):
        return self.http.post(path, json=body, headers=self._as(user))

    def _as(self, user):
        return {"Authorization": f"Bearer {self.tokens[user]}"}

    def start_run(self, agent, input, user="app", **more):
        reply = self.post("/runs", {"agent": agent, "input": input, **more}, user)
        assert reply.status_code == 201, reply.text
        return reply.json()["id"]

    def wait_for_run(self, run, *statuses):
        def arrived():
            found = self.get(f"/runs/{run}").json()
            assert found["status"] != "failed" or "failed" in statuses, found["error"]
            return found if found["status"] in statuses else None

        return wait_for(arrived, f"the run to be {' or '.join(statuses)}")

    def open_reviews(self, run):
        """Those it waits for. Any action that was let through may get a spot check as well."""
        reviews = self.get("/reviews", status="open", run=run).json()["items"]
        return [review for review in reviews if review["kind"] != "spot_check"]

    def wait_for_review(self, run):
        def opened():
            self.wait_for_run(run, "queued", "running", "waiting")
            return self.open_reviews(run)

        return wait_for(opened, "a review to open")[0]

    def decide(self, review, verdict="approve", user="reviewer", **more):
        body = {"verdict": verdict, "version": review["version"], "confirm": True, **more}
        return self.post(f"/reviews/{review['id']}/decisions", body, user)
