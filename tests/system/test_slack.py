"""Slack with real workers, through Socket Mode and through signed requests."""

from tests.support.slack import (
    APP_TOKEN,
    BOT_TOKEN,
    CHANNEL,
    SIGNING_SECRET,
    Slack,
    command,
    press,
    signed,
    submission,
)
from tests.support.waiting import wait_for
from tests.support.work import PROJECT, label

SET_UP = f"""
from approvals.integrations import destinations
from approvals.integrations.slack import linking, setup
from approvals.models import User
setup.connect("test", {BOT_TOKEN!r}, {SIGNING_SECRET!r}, {APP_TOKEN!r})
destinations.add("channel", "test", name="s", url={CHANNEL!r}, topics=["new_review"])
print(linking.new_code(User.objects.get(username="reviewer")))
"""


def test_reviews_are_decided_in_slack_by_either_way_in(site):
    with Slack() as slack:
        site.env |= {"HITL_AGENTS": str(PROJECT), "TEST_SLACK_API": slack.url}
        code = site.start().shell(SET_UP).strip()
        wait_for(lambda: slack.sockets, "a worker to connect")
        assert "as reviewer" in slack.send_by_socket(command("U1", f"link {code}"))["text"]
        runs = [site.start_run("caller", label(text)) for text in ("north", "south")]
        wait_for(lambda: len(slack.messages) == 2, "the messages")
        north, south = sorted(slack.messages, key=lambda message: "south" in message.text)

        body, headers = signed(pressed := press("U1", north, "Approve"))
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        assert site.http.post(f"{site.url}/slack/events", content=body, headers=headers).is_success
        slack.send_by_socket(press("U1", south, "Reject…"))
        slack.send_by_socket(submission("U1", slack.next_form(), "Too far"))

        results = [site.wait_for_run(run, "completed")["state"]["result"] for run in runs]
        assert results == ["labelled north", "refused: Too far"]
        wait_for(lambda: not (north.buttons or south.buttons), "the messages to change")
        slack.send_by_socket(pressed)
        assert "sent this twice" in slack.next_whisper()

        slack.sockets[-1].close()
        wait_for(lambda: len(slack.sockets) > 1, "the worker to connect again")
        assert "as reviewer" in slack.send_by_socket(command("U1", ""))["text"]
    assert not [secret for secret in (BOT_TOKEN, APP_TOKEN) if secret in site.log.read_text()]
