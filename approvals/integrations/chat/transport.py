"""Slack, Teams and the like, through Apprise."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from approvals.integrations import transport as base
from approvals.integrations.chat.replies import replies_to
from approvals.integrations.transport import (
    BadAddress,
    Gone,
    Refused,
    Undelivered,
    failure_in,
    logs_withheld,
)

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
_LONGEST_KEY_PREFIX = 200  # PagerDuty takes 255 characters in all


@dataclass(frozen=True)
class Alert:
    """What PagerDuty needs besides a message."""

    key: str
    severity: str | None = None  # without one, the alert is resolved


def service_of(url: str) -> str:
    with logs_withheld():
        return SERVICES[type(_notifier(url)).__name__]


def send(url: str, subject: str, body: str, alert: Alert | None = None) -> None:
    with logs_withheld():
        notifier = _notifier(url)
        if alert:
            _set_alert(notifier, alert)
        # Turning text into Markdown would put backslashes in our links. It is inert as it is.
        written_as = "markdown" if notifier.resolve_format("text") == "markdown" else "text"
        body = _shortened(body, notifier.body_maxlen - len(subject) - _ROOM_FOR_MARKUP)
        with replies_to(notifier) as replies:
            if notifier.notify(body=body, title=subject, body_format=written_as):
                return
    failures = [failure for reply in replies if (failure := failure_in(reply))]
    if not failures:
        raise Undelivered(
            "It could not be reached, did not answer in time, or refused the message."
        )
    # A URL can name several recipients, and one that is gone must not silence the others.
    others = [failure for failure in failures if not isinstance(failure, Gone)]
    if not others and len(failures) < len(replies):
        raise Refused("One of its recipients answered with status 410. Take it out of the URL.")
    raise (others or failures)[-1]


def _set_alert(pagerduty: Any, alert: Alert) -> None:
    """The URL's own severity wins. Its key is a prefix, or all reviews would share an alert."""
    pagerduty.dedup = f"{(pagerduty.dedup or 'hitl')[:_LONGEST_KEY_PREFIX]}-{alert.key}"
    pagerduty.action = "trigger" if alert.severity else "resolve"
    pagerduty.severity = pagerduty.severity or alert.severity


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
    if SERVICES[type(notifier).__name__] == "Discord":
        _keep_thread(notifier, url)
    # Set last, because the URL's own options could say otherwise.
    notifier.redirects = False
    notifier.socket_connect_timeout = notifier.socket_read_timeout = base.TIMEOUT_SECONDS
    return notifier


def _keep_thread(discord: Any, url: str) -> None:
    """Discord's own addresses say `thread_id`, and Apprise reads only `thread`."""
    options = dict(parse_qsl(url.partition("?")[2]))
    discord.thread_id = discord.thread_id or options.get("thread_id")
