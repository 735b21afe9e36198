import gc
import io
import os
import shutil
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from django.conf import settings as django_settings
from django.contrib.contenttypes.management import create_contenttypes
from django.core.management import call_command
from django.db import connection, transaction
from django.db.models.signals import post_migrate
from playwright.sync_api import sync_playwright

from agents.runtime import registry
from approvals import migrations
from approvals.core.actions import spot_checks
from tests.support.browser import Visitors
from tests.support.desk import Desk
from tests.support.model_server import ModelServer
from tests.support.servers import Postgres, require_program
from tests.support.site import Site

ON_POSTGRES = os.environ.get("TEST_DATABASE") == "postgres"
# These reach the database only through code that other tests try on both. LONG=1 repeats them too.
ABOVE_THE_DATABASE = (
    "tests/agents/examples/",
    "tests/agents/terminal/",
    "tests/agents/workflows/",
    "tests/approvals/admin/test_drafting.py",
    "tests/approvals/insights/calibration/test_advice.py",
    "tests/approvals/views/test_form_defaults.py",
    "tests/approvals/views/test_review_page.py",
    "tests/approvals/views/test_stale_edits.py",
    "tests/hitl_site/test_permissions.py",
)
QUICK = ("tests/agents/", "tests/approvals/")

gc.set_threshold(50_000)  # as the `hitl` command does

# Roles grant every right, so nothing reads these rows. Django would remake them after each test.
post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")
post_migrate.disconnect(create_contenttypes)


def pytest_collection_modifyitems(config, items):
    """The pass on PostgreSQL repeats only the tests that use the database in this process."""

    def uses_database(item):
        return item.get_closest_marker("django_db") or {"db", "transactional_db"} & {
            *item.fixturenames
        }

    def is_wanted(item):
        marker = item.get_closest_marker("long")
        is_long = marker and all(word in item.name for word in marker.args)
        is_long = is_long or (ON_POSTGRES and item.nodeid.startswith(ABOVE_THE_DATABASE))
        if is_long and not os.environ.get("LONG"):
            return False
        return uses_database(item) or not ON_POSTGRES

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    # The files that start processes go first, or one of them would run alone at the end.
    items[:] = sorted(filter(is_wanted, items), key=lambda item: item.nodeid.startswith(QUICK))


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    if ON_POSTGRES:
        server = request.getfixturevalue("postgres")  # by its socket file, which is quicker
        django_settings.DATABASES["default"] |= {"HOST": server.folder, "PORT": server.port}


@pytest.fixture(scope="session")
def triggers():
    """The migration that makes the record append-only."""
    (file,) = Path(migrations.__path__[0]).glob("*_append_only.py")
    return import_module(f"{migrations.__name__}.{file.stem}")


@pytest.fixture(scope="session", autouse=True)
def _tables_can_be_emptied(triggers):
    """Django empties the database between tests, which the triggers would refuse."""
    operations = type(connection.ops)
    flush = operations.execute_sql_flush

    def flush_unprotected(self, statements):
        with transaction.atomic():
            if not ON_POSTGRES:
                triggers.unprotect(self.connection)
                flush(self, statements)
                triggers.protect(self.connection)
            elif (
                statements
            ):  # as a replica no trigger fires, and DELETE is far quicker than TRUNCATE
                deletions = (
                    f'DELETE FROM "{t}"' for t in connection.introspection.django_table_names()
                )
                flush(
                    self, ["; ".join(["SET LOCAL session_replication_role = replica", *deletions])]
                )

    with mock.patch.object(operations, "execute_sql_flush", flush_unprotected):
        yield


@pytest.fixture
def rekey(transactional_db, settings):
    """Moves all data to a new key, and back afterwards, since checkpoints outlive their test."""
    old = settings.HITL_ENCRYPTION_KEYS

    def move_to(keys=(b"n" * 32,)):
        settings.HITL_ENCRYPTION_KEYS = [*keys, *settings.HITL_ENCRYPTION_KEYS]
        call_command("rekey", stdout=io.StringIO())
        settings.HITL_ENCRYPTION_KEYS = [*keys]

    yield move_to
    move_to(old)


@pytest.fixture(autouse=True)
def _no_chance_spot_checks(monkeypatch):
    """Only a rate of 1 picks an action, or one test run in twenty would meet an extra review."""
    monkeypatch.setattr(spot_checks, "_chance", SimpleNamespace(random=lambda: 0.9999999))


@pytest.fixture
def desk(transactional_db, tmp_path, settings, monkeypatch):
    monkeypatch.setattr(registry, "_loaded", {})  # the empty database has to be told of them again
    return Desk(tmp_path, settings, monkeypatch)


@pytest.fixture
def model(monkeypatch):
    """The server that every `openai:` model is sent to."""
    with ModelServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(scope="module", params=["embedded", "production"])
def mode(request):
    """What `Site` takes as `postgres`. A test that asks for this runs in both modes."""
    return request.getfixturevalue("postgres") if request.param == "production" else None


@pytest.fixture
def site(mode, tmp_path):
    """Not started yet, so that a test can add to `site.env`."""
    with Site(tmp_path, mode) as site:
        yield site


@pytest.fixture(scope="module")
def chromium():
    # Not for the whole session: Playwright's event loop would make Django refuse queries.
    program = shutil.which("chromium-headless-shell") or require_program(
        "chromium", "chromium"
    )  # twice as slow
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium):
    """`visit(site, "admin")` gives a logged-in page."""
    visitors = Visitors(chromium)
    yield visitors
    visitors.close()
    assert visitors.problems == []
