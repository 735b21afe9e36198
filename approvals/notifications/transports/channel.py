"""Slack, Teams and the like, through Apprise."""

import re
from typing import TYPE_CHECKING

from approvals.notifications.transports import base
from approvals.notifications.transports.base import BadAddress, Undelivered, logs_withheld, refusal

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
_STATUS_IN_LOG = re.compile(r"error=(\d{3})\b")


def service_of(url: str) -> str:
    with logs_withheld():
        return SERVICES[type(_notifier(url)).__name__]


def send(url: str, subject: str, body: str) -> None:
    with logs_withheld() as said:
        if _notifier(url).notify(body=body, title=subject, body_format="text"):
            return
    if status := _STATUS_IN_LOG.search("\n".join(said)):
        raise refusal(int(status[1]))
    raise Undelivered("It could not be reached, did not answer in time, or refused the message.")


def _notifier(url: str) -> "NotifyBase":
    import apprise  # slow to load, and most processes never need it

    asset = apprise.AppriseAsset(
        app_id="HITL Review",
        app_desc="HITL Review",
        image_url_mask="",
        image_url_logo="",
        image_path_mask=False,
        allow_templates=False,  # a template is read from a file, or fetched
    )
    try:
        notifier = apprise.Apprise.instantiate(url, asset)
    except ValueError:
        notifier = None
    if notifier is None or type(notifier).__name__ not in SERVICES:
        raise BadAddress(
            "This is not the whole URL of a service that channels can use. "
            f"They are {', '.join(SERVICES.values())}. Templates are not supported."
        )
    # Set last, because the URL's own options could say otherwise.
    notifier.redirects = False
    notifier.socket_connect_timeout = notifier.socket_read_timeout = base.TIMEOUT_SECONDS
    return notifier
