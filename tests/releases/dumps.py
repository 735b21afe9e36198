"""A site's whole storage as SQL text, which can be read in a diff."""

import re
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.support.site import Site

STORED = Path(__file__).parent / "stored"
CLOCK = Path(__file__).parent / "clock"
PROJECT = Path(__file__).parent / "project"


def new_site(folder, postgres):
    return Site(
        folder, postgres, quick=False, HITL_AGENTS=PROJECT, HITL_SECRET_KEY="only-for-tests"
    )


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
