"""Slack, Teams and the like, through Apprise."""

import re
from typing import TYPE_CHECKING

from approvals.integrations import transport as base
from approvals.integrations.transport import BadAddress, Undelivered, logs_withheld, refusal

if TYPE_CHECKING:
    from apprise import NotifyBase

# By Apprise's name for each. It has many more, among them this machine's desktop, system log
# and printers. These all speak HTTP, and can be told not to follow redirects.
SERVICES = {
    "NotifySlack": "Slack",
    "NotifyWorkflows": "Microsoft Teams",
    "NotifyDiscord": "Discord",
    "NotifyGoogleChat": "Google Chat",
    "NotifyMattermost": "Mattermost",
    "NotifyRocketChat": "Rocket.Chat",
    "NotifyZulip": "Zulip",
    "NotifyWebexTeams": "Webex",
    "NotifyTelegram": "Telegram",
    "NotifyNtfy": "ntfy",
    "NotifyGotify": "Gotify",
    "NotifyPushover": "Pushover",
    "NotifyPagerDuty": "PagerDuty",
    "NotifyAppriseAPI": "Apprise API",
    "NotifyJSON": "JSON",
}
_ROOM_FOR_MARKUP = 20  # what Apprise puts around the subject
_STATUS_IN_LOG = re.compile(r"error=(\d{3})\b")


def service_of(url: str) -> str:
    with logs_withheld():
        return SERVICES[type(_notifier(url)).__name__]


def send(url: str, subject: str, body: str) -> None:
    with logs_withheld() as said:
        notifier = _notifier(url)
        # Turning text into Markdown would put backslashes in our links. It is inert as it is.
        written_as = "markdown" if notifier.resolve_format("text") == "markdown" else "text"
        body = _shortened(body, notifier.body_maxlen - len(subject) - _ROOM_FOR_MARKUP)
        if notifier.notify(body=body, title=subject, body_format=written_as):
            return
    if status := _STATUS_IN_LOG.search("\n".join(said)):
        raise refusal(int(status[1]))
    raise Undelivered("It could not be reached, did not answer in time, or refused the message.")


def _shortened(body: str, limit: int) -> str:
    """Some services refuse a long message. Whole lines go, but never the last, with our link."""
    if len(body) <= limit:
        return body
    start, _, last_line = body.rpartition("\n")
    ending = f"\n…\n\n{last_line}"
    return start[: max(0, limit - len(ending))].rpartition("\n")[0] + ending


def _notifier(url: str) -> "NotifyBase":
    import apprise  # slow to load, and most processes never need it

    asset = apprise.AppriseAsset(
        app_id="HITL Review",
        app_desc="HITL Review",
        image_url_mask="",
        image_url_logo="",
        image_path_mask=False,
    )
    try:
        notifier = apprise.Apprise.instantiate(url, asset)
    except ValueError:
        notifier = None
    if notifier is None or type(notifier).__name__ not in SERVICES:
        raise BadAddress(
            "This is not the whole URL of a service that channels can use. "
            f"They are {', '.join(SERVICES.values())}."
        )
    if getattr(notifier, "template", None):
        raise BadAddress("Leave out the template option, which would read a file or another URL.")
    # Set last, because the URL's own options could say otherwise.
    notifier.redirects = False
    notifier.socket_connect_timeout = notifier.socket_read_timeout = base.TIMEOUT_SECONDS
    return notifier
