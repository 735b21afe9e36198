"""Stop all agents when the database is not the one that the site last ran on."""

import logging
import threading
import time
from functools import cache
from typing import Any, Protocol

from django.conf import settings
from django.db import Error, connection, transaction

from approvals.core import kill_switch
from approvals.core.locks import lock_name
from approvals.models import DatabaseIdentity
from hitl_site.keys import note_key
from hitl_site.restores.postgres import PostgresEvidence
from hitl_site.restores.sqlite import SqliteEvidence

RETRY_EVERY_SECONDS = 2
REASON = (
    "This database is not the one that the site last ran on: {}. If it comes from a backup, "
    "actions that have run since may run again. Check what is waiting before you switch this off."
)

logger = logging.getLogger(__name__)
_one_thread = threading.Lock()
_checked = threading.Event()


class Evidence(Protocol):
    """What a backup of the database cannot carry with it."""

    def difference(self, stored: dict[str, Any] | None) -> str | None:
        """In words, how this database is not the one whose fingerprint it holds."""

    def renew(self) -> dict[str, Any]:
        """The fingerprint to store. Call in the transaction that stores it."""


def check_at_start() -> None:
    """Call before this process can start an action. Only the first success does any work."""
    if _checked.is_set():
        return
    with _one_thread:
        if not _checked.is_set():
            note_key()
            _check()
            _checked.set()


def check_when_database_answers() -> None:
    """For a worker, which may be started before its database is up or migrated."""
    while True:
        try:
            return check_at_start()
        except Error as error:
            logger.warning("The worker waits for the database: %s", error)
        time.sleep(RETRY_EVERY_SECONDS)


def check_again() -> None:
    """For a restore under a running site. It writes nothing unless it finds one."""
    stored = _stored_fingerprint()
    # Without a fingerprint, a restore is half done, and a write would break it.
    if stored is not None and _evidence().difference(stored):
        _check()


@transaction.atomic
def _check() -> None:
    lock_name("database identity")
    evidence = _evidence()
    if difference := evidence.difference(_stored_fingerprint()):
        reason = REASON.format(difference)
        kill_switch.engage_by_site(reason)
        logger.error("All agents are stopped. %s", reason)
    DatabaseIdentity.objects.update_or_create(defaults={"fingerprint": evidence.renew()})


def _stored_fingerprint() -> dict[str, Any] | None:
    return DatabaseIdentity.objects.values_list("fingerprint", flat=True).first()


@cache
def _evidence() -> Evidence:
    if connection.vendor == "postgresql":
        return PostgresEvidence()
    return SqliteEvidence(settings.HITL_DATA_DIR / "identity")
