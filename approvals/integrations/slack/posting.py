"""Post a review's message once, and draw it again whenever the review changes.

There are no digests, since each review needs a message of its own to be decided in.
"""

from typing import Any

from approvals.core.policies import active_policy
from approvals.integrations import wording
from approvals.integrations.audience import is_for_team
from approvals.integrations.slack import web_api
from approvals.integrations.slack.messages import WITHHELD, message_for
from approvals.integrations.slack.setup import channel_id_in
from approvals.integrations.transport import Undelivered
from approvals.models import Destination, Review, SlackApp, SlackMessage, Topic

# Slack tells nobody of an edit, so these also go in the message's thread, and show in the channel.
_REPLIES = {
    Topic.NEW_REVIEW: "This needs a decision again.",
    Topic.REMINDER: "This is still waiting.",
    Topic.ESCALATION: "This was escalated.",
}


def tell(channel: Destination, message: wording.Message) -> None:
    _post(_id_of(channel), text=f"{message.subject}\n\n{message.body}")


def show_review(channel: Destination, topic: Topic, review: Review) -> None:
    review = Review.objects.with_details().get(pk=review.pk)  # as it is now, and whole
    posted = SlackMessage.objects.filter(destination=channel, review=review).first()
    is_shown = is_for_team(channel, review.agent, active_policy())
    content = message_for(review) if is_shown else WITHHELD
    if posted and _redraw(posted, content):
        if topic in _REPLIES and review.is_open:
            _post(posted.channel, text=_REPLIES[topic], thread_ts=posted.ts, reply_broadcast=True)
    elif topic != Topic.UPDATE:
        reply = _post(_id_of(channel), **content)
        SlackMessage.objects.create(
            destination=channel, review=review, channel=reply["channel"], ts=reply["ts"]
        )


def _id_of(channel: Destination) -> str:
    return str(channel_id_in(channel.url))


def _redraw(posted: SlackMessage, content: dict[str, Any]) -> bool:
    """False if someone has deleted it."""
    try:
        _call("chat.update", channel=posted.channel, ts=posted.ts, **content)
    except web_api.SlackError as error:
        if error.code != "message_not_found":
            raise
        posted.delete()
        return False
    return True


def _post(channel: str, **content: Any) -> Any:
    return _call("chat.postMessage", channel=channel, unfurl_links=False, mrkdwn=False, **content)


def _call(method: str, **arguments: Any) -> Any:
    if (app := SlackApp.objects.first()) is None:
        raise Undelivered("The Slack app is not set up. See Slack in admin.")
    return web_api.call(app.bot_token, method, **arguments)
