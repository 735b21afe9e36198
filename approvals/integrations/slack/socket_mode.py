"""Each worker keeps a connection to Slack open, so the site needs no public address."""

import logging
from contextlib import suppress
from typing import Any

from django.db import Error

from approvals.integrations.slack import web_api
from approvals.integrations.transport import Undelivered
from approvals.models import SlackApp

LOOK_EVERY_SECONDS = 3
RETRY_AFTER_SECONDS = 30

logger = logging.getLogger(__name__)


class SlackConnection:
    """Follows what admin holds. Once connected, Slack's client connects again by itself."""

    def __init__(self) -> None:
        self.handler: Any = None

    def make_round(self) -> float:
        with suppress(Error):  # the sweep reports the database
            token = SlackApp.objects.values_list("app_token", flat=True).first()
            if self.handler and self.handler.app_token != token:
                self.close()
            self.handler = self.handler or (token and _connect(token))
            if self.handler:
                _note("" if self.handler.client.is_connected() else "The connection has dropped.")
            elif token:
                return RETRY_AFTER_SECONDS
        return LOOK_EVERY_SECONDS

    def close(self) -> None:
        handler, self.handler = self.handler, None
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
