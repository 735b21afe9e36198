"""Each worker keeps a connection to Slack open, so the site needs no public address."""

import logging
import threading
from typing import Any

from django.db import Error

from approvals.integrations.slack import web_api
from approvals.integrations.transport import Undelivered
from approvals.models import SlackApp

LOOK_EVERY_SECONDS = 3
RETRY_AFTER_SECONDS = 30

logger = logging.getLogger(__name__)


def keep_connected(stopping: threading.Event) -> None:
    """Follows what admin holds. Once connected, Slack's client connects again by itself."""
    handler: Any = None
    wait = 0
    while not stopping.wait(wait):
        wait = LOOK_EVERY_SECONDS
        try:
            token = SlackApp.objects.values_list("app_token", flat=True).first()
            if handler and handler.app_token != token:
                handler.close()
                handler = None
            if token and handler is None:
                handler = _connect(token)
            if handler:
                _note("" if handler.client.is_connected() else "The connection has dropped.")
            elif token:
                wait = RETRY_AFTER_SECONDS
        except Error:
            pass  # the sweep reports the database
    if handler:
        handler.close()


def _connect(token: str) -> Any:
    from slack_bolt.adapter.socket_mode import SocketModeHandler

    from approvals.integrations.slack.bolt import app_for

    try:
        address = web_api.call(token, "apps.connections.open")["url"]
    except Undelivered as failure:
        logger.warning("Could not connect to Slack. %s", failure)
        _note(str(failure))
        return None
    handler = SocketModeHandler(app_for(""), token)
    handler.client.wss_uri = address
    handler.connect()
    return handler


def _note(problem: str) -> None:
    if (app := SlackApp.objects.exclude(problem=problem)).exists():
        app.update(problem=problem)
