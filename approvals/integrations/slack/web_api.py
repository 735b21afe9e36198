"""Calls to Slack, with its errors in our own words."""

from typing import TYPE_CHECKING, Any

from django.conf import settings

from approvals.integrations import transport
from approvals.integrations.transport import Overloaded, Undelivered
from approvals.values.text import one_line

if TYPE_CHECKING:
    from slack_sdk import WebClient

_ADVICE = {
    "not_in_channel": "Invite the app to the channel.",
    "channel_not_found": "Check the channel's id, and invite the app to it.",
    "is_archived": "The channel is archived.",
    "invalid_auth": "Copy the token from Slack again.",
    "token_revoked": "Install the app again, and copy its new token.",
    "account_inactive": "Install the app again, and copy its new token.",
    "missing_scope": "Give the app the manifest that admin shows, and install it again.",
}


class SlackError(Undelivered):
    def __init__(self, code: str) -> None:
        super().__init__(f"Slack answered {code}. {_ADVICE.get(code, '')}".strip())
        self.code = code


def client_for(token: str) -> "WebClient":
    from slack_sdk import WebClient  # slow to load, and most sites never need it

    # Our own retries go by the state of the review at the time.
    return WebClient(token, settings.HITL_SLACK_API, transport.TIMEOUT_SECONDS, retry_handlers=[])


def call(token: str, method: str, **arguments: Any) -> Any:
    from slack_sdk.errors import SlackApiError

    try:
        return client_for(token).api_call(method, json=arguments)
    except SlackApiError as error:
        raise _failure_in(error.response) from None
    except OSError:
        raise Undelivered("Slack could not be reached, or did not answer in time.") from None


def _failure_in(reply: Any) -> Undelivered:
    if reply.status_code == 429:
        wait = {k.lower(): v for k, v in reply.headers.items()}.get("retry-after", "")
        return Overloaded("Slack is limiting the app.", transport.wait_in(wait))
    if reply.status_code != 200:
        return Undelivered(f"Slack answered with status {reply.status_code}.")
    return SlackError(one_line(reply.get("error"), 60))
