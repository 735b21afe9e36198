"""System checks for `hitl check --deploy`. Each says which variable or command puts it right."""

import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Error, Tags, Warning, register
from django.core.checks.security.base import SECRET_KEY_MIN_LENGTH
from django.db import DatabaseError, connection
from kombu.exceptions import OperationalError
from redis.exceptions import ClusterCrossSlotError, ClusterDownError, RedisError, ResponseError

from approvals.core.heartbeats import is_any_worker_alive
from approvals.core.outages import present_outage
from approvals.core.policies import active_policy, site_now
from approvals.models import User
from approvals.policy.warnings.names import missing_accounts
from hitl_site.celery import app
from hitl_site.database import has_migrations_to_apply
from hitl_site.logs import without_secrets


@register(Tags.security, deploy=True)
def check_settings(**_: Any) -> Iterator[CheckMessage]:
    if not settings.HITL_BASE_URL.startswith("https://"):
        yield Warning(
            "The site has no https address, so passwords and tokens travel unencrypted.",
            "Put a TLS proxy in front and set HITL_BASE_URL, as in https://review.example.com. "
            "That also settles Django's warnings about HSTS, redirects and cookies.",
            id="hitl.W001",
        )
    if len(settings.SECRET_KEY) < SECRET_KEY_MIN_LENGTH:
        yield Warning(
            "The secret key is short enough to guess, and with it logins can be forged.",
            f"Set HITL_SECRET_KEY to {SECRET_KEY_MIN_LENGTH} or more random characters, such as "
            "the output of `openssl rand -hex 32`.",
            id="hitl.W002",
        )
    if settings.HITL_EXAMPLES:
        yield Warning("The example agents are loaded.", "Unset HITL_EXAMPLES.", id="hitl.W003")
    folder = settings.HITL_DATA_DIR
    if not settings.HITL_PRODUCTION and folder.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        yield Warning(
            "Other users of this machine can open the data folder.",
            f"Run `chmod 700 {folder}`.",
            id="hitl.W004",
        )


@register(Tags.database, deploy=True)
def check_services(databases: Sequence[str] | None = None, **_: Any) -> list[CheckMessage]:
    """As is Django's custom, nothing is contacted without `--database default`."""
    return [*_problems_with_database(), *_problems_with_broker()] if databases else []


def _problems_with_database() -> Iterator[CheckMessage]:
    try:
        connection.ensure_connection()
    except DatabaseError as error:
        yield Error(
            f"The database does not answer: {without_secrets(str(error))}",
            "Start PostgreSQL, or correct DATABASE_URL.",
            id="hitl.E002",
        )
        return
    if connection.vendor == "postgresql":
        encoding = connection.connection.info.parameter_status("server_encoding")
        if encoding != "UTF8":
            yield Error(
                f"The database's encoding is {encoding}, which cannot hold all that agents write.",
                "Point DATABASE_URL at one made with `createdb -E UTF8 -T template0`.",
                id="hitl.E003",
            )
    if has_migrations_to_apply():
        yield Warning("The database is behind the code.", "Run `hitl migrate`.", id="hitl.W005")
        return
    if outage := present_outage():
        yield Error(
            f"Nothing can be stored: {outage}.",
            "Free some space, or give the site a database and a data folder that it may write to.",
            id="hitl.E005",
        )
    if not User.objects.deciders().exists():
        yield Warning(
            "Nobody can decide a review.", "Run `hitl adduser NAME --role admin`.", id="hitl.W006"
        )
    for problem in () if outage else missing_accounts(active_policy(), site_now()):
        yield Warning(problem.cause, "Change that under Agents in admin.", id="hitl.W008")
    if not is_any_worker_alive():
        command = "worker" if settings.HITL_PRODUCTION else "serve"
        yield Warning("No worker is running.", f"Start `hitl {command}`.", id="hitl.W007")


def _problems_with_broker() -> Iterator[CheckMessage]:
    try:
        with app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=0)
            is_cluster = settings.HITL_PRODUCTION and _is_cluster(broker.default_channel.client)
    except (OperationalError, RedisError) as error:
        # A cluster has only database 0, and says so to a URL that names another.
        if not (is_cluster := "cluster mode" in str(error)):
            yield Error(
                f"Redis does not answer: {without_secrets(str(error))}",
                "Start Redis, or correct REDIS_URL. Until then, decisions are saved and runs wait.",
                id="hitl.E004",
            )
    if is_cluster:
        yield Error(
            "Redis is in cluster mode, where workers cannot read their queues.",
            "Point REDIS_URL at a Redis with `cluster-enabled no`. On a hosted service, choose one "
            "with cluster mode off. It may have replicas.",
            id="hitl.E006",
        )


def _is_cluster(client: Any) -> bool:
    with suppress(ResponseError):  # an account may be denied INFO
        if client.info("cluster").get("cluster_enabled"):
            return True
    try:
        client.exists("hitl", "hitl:other")  # in different slots, as a worker's queues are
    except (ClusterCrossSlotError, ClusterDownError):
        return True
    return False
