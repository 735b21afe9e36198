"""The ways in which people back a site up, and restore it."""

import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import psycopg


def data_of(site):
    return Path(site.env["HITL_DATA_DIR"])


def shut_down(site):
    site.server.terminate()
    assert site.server.wait() == 0
    site.kill()


def copy_databases(source, target):
    """With SQLite's own backup, which also works on a database that is in use."""
    target.mkdir(exist_ok=True)
    for file in source.glob("*.sqlite3"):
        with (
            closing(sqlite3.connect(file)) as original,
            closing(sqlite3.connect(target / file.name)) as copy,
        ):
            original.backup(copy)


def postgres_tool(site, name, *arguments):
    subprocess.run([site.postgres.program.with_name(name), *map(str, arguments)], check=True)


def back_up(site):
    backup = site.folder / "backup"
    if site.postgres:
        postgres_tool(site, "pg_dump", "-Fc", f"--file={backup}", site.env["DATABASE_URL"])
    else:
        shut_down(site)
        subprocess.run(["cp", "-a", data_of(site), backup], check=True)
        site.start()
    return backup


def pg_restore(site, backup, *flags):
    target = f"--dbname={site.env['DATABASE_URL']}"
    postgres_tool(site, "pg_restore", "--no-owner", "--single-transaction", *flags, target, backup)


def into_a_new_database(site, backup):
    site.env["DATABASE_URL"] = site.postgres.new_database()
    pg_restore(site, backup)


def under_the_same_name(site, backup):
    name = site.env["DATABASE_URL"].rpartition("/")[2]
    with psycopg.connect(site.postgres.url("postgres"), autocommit=True) as server:
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")
        server.execute(f"CREATE DATABASE {name}")
    pg_restore(site, backup)


def over_the_old_tables(site, backup):
    pg_restore(site, backup, "--clean")


def by_pointing_at_a_copy(site, backup):
    site.env["HITL_DATA_DIR"] = str(shutil.copytree(backup, site.folder / "copy"))


def in_place_of_the_folder(site, backup):
    shutil.rmtree(data_of(site))
    over_the_folder(site, backup)


def over_the_folder(site, backup):
    remove_write_ahead_logs(site)
    subprocess.run(["cp", "-a", f"{backup}/.", data_of(site)], check=True)


def only_the_databases(site, backup):
    remove_write_ahead_logs(site)
    subprocess.run(["cp", "-a", *backup.glob("*.sqlite3*"), data_of(site)], check=True)


def through_sqlite(site, backup):
    copy_databases(backup, data_of(site))


def remove_write_ahead_logs(site):
    """SQLite would apply those of the newer databases to the older ones."""
    for file in data_of(site).glob("*.sqlite3-*"):
        file.unlink()


def restore(site, backup):
    (over_the_old_tables if site.postgres else in_place_of_the_folder)(site, backup)


def everything_on_disk(site):
    """The site's files, its log and any dump of its database, with bytes spelled out as text."""
    data = data_of(site)
    found = [file.read_bytes() for file in (site.log, *data.rglob("*")) if file.is_file()]
    if site.postgres:
        pg_dump = site.postgres.program.with_name("pg_dump")
        dumped = subprocess.check_output([pg_dump, site.env["DATABASE_URL"]])
        found += [
            dumped,
            *(bytes.fromhex(x.decode()) for x in re.findall(rb"\\\\x([0-9a-f]+)", dumped)),
        ]
    return b"\n".join(found).decode("latin-1")


def query(site, sql):
    if site.postgres:
        with psycopg.connect(site.env["DATABASE_URL"]) as database:
            return database.execute(sql).fetchall()
    with closing(sqlite3.connect(data_of(site) / "hitl.sqlite3")) as database, database:
        return database.execute(sql).fetchall()
