"""Receive what people do in Slack. Bolt checks a request's signature and its age."""

import json
import logging
import re
import time
from datetime import timedelta
from functools import lru_cache
from hashlib import sha256
from typing import Any

from django.core.cache import cache
from slack_bolt import Ack, App
from slack_bolt.authorization import AuthorizeResult

from approvals.core.errors import Conflict, Forbidden, Invalid, Refusal
from approvals.integrations.slack import linking, web_api
from approvals.integrations.slack.deciding import FIELD, FORM, Press, notice
from approvals.integrations.slack.messages import paragraph
from approvals.integrations.slack.setup import COMMAND
from approvals.integrations.transport import Undelivered
from approvals.models import SlackApp, User
from approvals.values.text import one_line

OLDEST_SECONDS = 300  # as Bolt allows a signature
REMEMBER_FOR = timedelta(days=1)
_NOTHING = "Nothing was decided."

logger = logging.getLogger(__name__)


@lru_cache(maxsize=2)
def app_for(signing_secret: str) -> App:
    # Listeners read the site's token afresh, so Bolt needs none, and makes no call of its own.
    anyone = AuthorizeResult(enterprise_id=None, team_id=None)
    app = App(
        name="HITL Review",
        signing_secret=signing_secret,
        client=web_api.client_for(""),
        authorize=lambda: anyone,
        token_verification_enabled=False,
    )
    app.action(re.compile(""))(_pressed)
    app.view(FORM)(_submitted)
    app.command(COMMAND)(_commanded)
    return app


def _pressed(ack: Ack, body: dict[str, Any], action: dict[str, Any]) -> None:
    ack()  # first, since Slack waits only three seconds
    try:
        user = _sender_of(body)
        if time.time() - float(action["action_ts"]) > OLDEST_SECONDS:
            raise Conflict("Slack took over five minutes to pass your press on. Press it again.")
        form = Press(user, action["action_id"], action.get("value", "")).take()
    except Refusal as refusal:
        _post_ephemeral(body, _cause(refusal))
        return
    try:
        if form:
            _call("views.open", trigger_id=body["trigger_id"], view=form)
    except Undelivered as failure:
        _post_ephemeral(body, f"{_NOTHING} The form could not be opened. {failure}")


def _submitted(ack: Ack, body: dict[str, Any], view: dict[str, Any]) -> None:
    action, seen, amount = json.loads(view["private_metadata"])
    box = view["state"]["values"].get(FIELD, {}).get(FIELD)
    try:
        Press(_sender_of(body), action, seen).submit((box and box["value"]) or "", amount)
    except Refusal as refusal:
        if box:  # the form stays open, with what was typed
            ack(response_action="errors", errors={FIELD: _cause(refusal)})
        else:
            ack(response_action="update", view=notice(_cause(refusal)))
    else:
        ack()


def _commanded(ack: Ack, command: dict[str, Any]) -> None:
    try:
        _check_request(command, command["team_id"])
        match command.get("text", "").lower().split():
            case ["link", code]:
                user = linking.link_member(code, command["user_id"], command.get("user_name", ""))
                text = f"You now decide here as {user}."
            case _:
                user = linking.user_for(command["user_id"])
                text = f"You decide here as {user}. Change that at {linking.account_page()}"
    except Refusal as refusal:
        text = str(refusal)
    ack(text=text)


def _sender_of(body: dict[str, Any]) -> User:
    _check_request(body, body["team"]["id"])
    return linking.user_for(body["user"]["id"])


def _check_request(body: dict[str, Any], workspace_id: str) -> None:
    if not SlackApp.objects.filter(workspace_id=workspace_id).exists():
        raise Forbidden("This site is connected to another workspace.")
    digest = sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
    if not cache.add(f"slack:request:{digest}", True, REMEMBER_FOR.total_seconds()):
        raise _Repeated("Slack sent this twice. Only the first counts.")


class _Repeated(Conflict):
    pass


def _cause(refusal: Refusal) -> str:
    cause = " ".join(refusal.errors.values()) if isinstance(refusal, Invalid) else str(refusal)
    return one_line(cause if isinstance(refusal, _Repeated) else f"{_NOTHING} {cause}", 500)


def _post_ephemeral(body: dict[str, Any], text: str) -> None:
    """Only the person who pressed sees it."""
    to = {"channel": body["channel"]["id"], "user": body["user"]["id"]}
    try:
        _call("chat.postEphemeral", text=_NOTHING, blocks=[paragraph(text)], **to)
    except Undelivered as failure:
        logger.warning(
            "Could not tell %s in Slack why nothing was decided. %s", to["user"], failure
        )


def _call(method: str, **arguments: Any) -> None:
    for app in SlackApp.objects.all():
        web_api.call(app.bot_token, method, **arguments)
