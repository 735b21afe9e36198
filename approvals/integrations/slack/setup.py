"""The app's manifest, its tokens, and the channels that it posts to."""

import re
from typing import Any

from django.conf import settings
from django.db import transaction
from django.urls import reverse

from approvals import audit
from approvals.integrations.slack import web_api
from approvals.models import SlackApp, SlackIdentity, SlackMessage

COMMAND = "/hitl"
_CHANNEL = re.compile(
    r"(?:https://[\w.-]+\.slack\.com/(?:archives|client/\w+)/)?([CG][A-Z0-9]{8,20})/?", re.ASCII
)


def channel_id_in(text: str) -> str | None:
    """As Slack shows it in a channel's details, or in the link to the channel."""
    found = _CHANNEL.fullmatch(text)
    return found[1] if found else None


def manifest(*, socket_mode: bool) -> dict[str, Any]:
    address = f"{settings.HITL_BASE_URL}{reverse('slack')}"
    command = {"command": COMMAND, "description": "Link your account", "usage_hint": "link CODE"}
    return {
        "display_information": {"name": "HITL Review", "description": "Decide what agents may do"},
        "features": {
            "bot_user": {"display_name": "HITL Review"},
            "slash_commands": [command if socket_mode else command | {"url": address}],
        },
        "oauth_config": {"scopes": {"bot": ["chat:write", "commands"]}},
        "settings": {
            "interactivity": {"is_enabled": True}
            | ({} if socket_mode else {"request_url": address}),
            "socket_mode_enabled": socket_mode,
        },
    }


def connect(actor: audit.Actor, bot_token: str, signing_secret: str, app_token: str) -> SlackApp:
    """Raises Undelivered, unless Slack accepts the tokens."""
    found = web_api.call(bot_token, "auth.test")
    if app_token:
        web_api.call(app_token, "apps.connections.open")
    fields = {"bot_token": bot_token, "signing_secret": signing_secret, "app_token": app_token}
    fields |= {"workspace_id": found["team_id"], "workspace": found["team"], "problem": ""}
    with transaction.atomic():
        if not SlackApp.objects.filter(workspace_id=found["team_id"]).exists():
            _forget_workspace()
        app, _ = SlackApp.objects.update_or_create(defaults=fields)
        audit.record("slack.connected", actor=actor, workspace=app.workspace)
    return app


@transaction.atomic
def disconnect(actor: audit.Actor) -> None:
    _forget_workspace()
    if SlackApp.objects.all().delete()[0]:
        audit.record("slack.disconnected", actor=actor)


def _forget_workspace() -> None:
    """In another, the same ids may be other people's."""
    SlackIdentity.objects.all().delete()
    SlackMessage.objects.all().delete()
