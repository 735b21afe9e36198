"""A site's whole storage as SQL text, which can be read in a diff."""

import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.support.site import Site

STORED = Path(__file__).parent / "stored"
CLOCK = Path(__file__).parent / "clock"
PROJECT = Path(__file__).parent / "project"
# A database that is loaded from a dump counts as restored, so its agents are stopped.
START_AGENTS = """
from approvals.core import kill_switch
from approvals.models import KillSwitch, User
kill_switch.release(KillSwitch.objects.on_everything().get(), User.objects.get(username="admin"))
"""
# Reading every row decrypts it. The rest is what no page or route gives back.
CONTENTS = """
import json
from allauth.mfa.utils import decrypt
from django.apps import apps
from allauth.mfa.models import Authenticator
from approvals.models import *
tables = (model for model in apps.get_models() if model._meta.managed)
rows = {model._meta.label: len(list(model._default_manager.all())) for model in tables}
values = [
    SlackApp.objects.get().bot_token,
    decrypt(Authenticator.objects.get().data["secret"]),
    list(Thread.objects.values_list("on_behalf_of", "metadata")),
    Destination.objects.get(name="Ledger").url,
    str(WorkingHours.objects.get()),
]
print(json.dumps({"rows": {name: n for name, n in rows.items() if n}, "values": values}))
"""


def new_site(folder, postgres):
    server = {"command": sys.executable, "args": [str(PROJECT / "released_server.py")]}
    (servers := Path(folder) / "mcp.json").write_text(json.dumps({"mcpServers": {"bank": server}}))
    settings = {"HITL_SECRET_KEY": "only-for-tests", "HITL_MCP_SERVERS": servers}
    return Site(folder, postgres, quick=False, HITL_AGENTS=PROJECT, **settings)


def wire(site):
    """The same call through the gateway, whenever it is made."""
    call = {"name": "wire", "arguments": {"label": "wired"}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    headers = {
        "HITL-Session": "one",
        "HITL-Wait": "1",
        "Authorization": f"Bearer {site.tokens['app']}",
    }
    headers["Accept"] = "application/json, text/event-stream"
    return site.http.post(f"{site.url}/mcp/bank", json=body, headers=headers).text


def folder_for(release, postgres):
    return STORED / release / ("production" if postgres else "embedded")


def dump(site, postgres, folder):
    if postgres:
        program, file = postgres.program.with_name("pg_dump"), folder / "hitl.sql"
        command = [program, "--no-owner", "--no-privileges", site.env["DATABASE_URL"]]
        lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
        # Older versions of psql refuse these two lines.
        file.write_text(
            "".join(x for x in lines if not x.startswith(("\\restrict", "\\unrestrict")))
        )
    for file in Path(site.env["HITL_DATA_DIR"]).glob("*.sqlite3"):
        with closing(sqlite3.connect(file)) as database:
            (folder / f"{file.stem}.sql").write_text("\n".join(database.iterdump()) + "\n")


def go_back_to_when_it_was_recorded(site, folder):
    """Or its reviews would have expired."""
    first_event = re.search(
        r"([\d-]{10} [\d:]{8}).{0,20}user\.added", (folder / "hitl.sql").read_text()
    )
    then = datetime.fromisoformat(f"{first_event[1]}Z") + timedelta(minutes=10)
    behind = (datetime.now(UTC) - then).total_seconds()
    site.env |= {"PYTHONPATH": str(CLOCK), "CLOCK_BEHIND": str(behind)}


def load(site, postgres, folder):
    go_back_to_when_it_was_recorded(site, folder)
    if postgres:
        psql = [postgres.program.with_name("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1"]
        command = [*psql, f"--file={folder / 'hitl.sql'}", site.env["DATABASE_URL"]]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return
    data = Path(site.env["HITL_DATA_DIR"])
    data.mkdir()
    for file in folder.glob("*.sql"):
        with closing(sqlite3.connect(data / f"{file.stem}.sqlite3")) as database:
            database.executescript(file.read_text())
