"""The Slack app, by signed requests. Socket Mode is in tests/system/test_slack.py."""

import json
import re
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone
from langgraph.types import interrupt

from approvals.accounts.signing_in import configuration
from approvals.accounts.users import change_user
from approvals.core.reviews import teamwork
from approvals.core.reviews.decisions import Ballot, decide, withdraw_vote
from approvals.core.runs import control
from approvals.integrations import destinations
from approvals.integrations.slack import linking
from approvals.models import AuditEvent, Decision, Delivery, SlackApp, SlackIdentity
from tests.agents.kit import returning
from tests.approvals.accounts.conftest import account, by_password
from tests.approvals.integrations.conftest import SITE, channel, deliver
from tests.support.desk import user
from tests.support.pages import open_page
from tests.support.slack import (
    BOT_TOKEN,
    CHANNEL,
    command,
    press,
    signed,
    submission,
    text_in,
)
from tests.support.waiting import wait_for
from tests.support.work import PROJECT, call, label, refund

TWO = 'rules: [{name: two, when: tool == "label", then: quick, approvals: 2, group: finance}]'


def send(payload, **how):
    body, headers = signed(payload, **how)
    return Client().post(
        "/slack/events", body, "application/x-www-form-urlencoded", headers=headers
    )


def linked(name, role="reviewer", groups=()):
    person = user(name, role, groups)
    SlackIdentity.objects.create(user=person, member_id=name.upper(), name=name)
    return person


@pytest.fixture
def posted(desk, slack, settings):
    """Starts a run, and returns its review and that review's message."""
    settings.HITL_AGENTS = PROJECT
    channel(CHANNEL)
    linked("dana")

    def start(input=None, agent="caller"):
        review = desk.review(desk.start(agent, input or label()))
        deliver()
        return review, slack.messages[-1]

    return start


def closed(review):
    wait_for(lambda: review.refresh_from_db() or not review.is_open, "the decision")
    deliver()
    return review.status


def refusal(slack, payload):
    assert send(payload).status_code == 200
    return slack.next_whisper()


def test_a_quick_review_is_approved_in_its_message_which_then_says_so(posted, desk):
    review, message = posted(label("for the night shift"))
    assert "this runs:  label Text for the night shift" in message.text
    assert [*message.buttons] == ["Approve", "Reject…"]

    send(press("DANA", message, "Approve"))

    assert closed(review) == "approved"
    assert desk.state(desk.work(review.run))["result"] == "labelled for the night shift"
    assert ("Approved by dana." in message.text, message.buttons) == (True, {})
    event = AuditEvent.objects.get(kind="decision.made")
    assert (event.actor, event.data["via"], event.data["version"]) == ("dana", "Slack", 1)


def test_a_rejection_asks_for_its_reason(posted, slack, desk):
    review, message = posted()
    send(press("DANA", message, "Reject…"))
    form = slack.next_form()

    assert "Say why" in send(submission("DANA", form, " ")).json()["errors"]["typed"]
    assert send(submission("DANA", form, "Not <b>this</b> one")).content == b""

    assert closed(review) == "rejected"
    assert desk.state(desk.work(review.run))["result"] == "refused: Not <b>this</b> one"


def test_an_amount_is_confirmed_as_on_the_page(posted, slack, desk):
    desk.publish("confirm_from: 2")
    review, message = posted(label(price=3))

    send(press("DANA", message, "Approve"))

    form = slack.next_form()
    assert ("This action costs $3.00" in text_in(form), Decision.objects.exists()) == (True, False)
    send(submission("DANA", form))
    assert closed(review) == "approved"


@pytest.mark.parametrize(
    ("asked", "button", "typed", "answer"),
    [({"choices": ["north", 7]}, "7", None, 7), ({}, "Write an answer…", "7", "7")],
)
def test_a_question_is_answered(posted, slack, desk, asked, button, typed, answer):
    review, message = posted({"args": asked}, "asker")
    assert message.text.count("Which warehouse?") == 2  # as its title, and whole

    send(press("DANA", message, button))
    if typed:
        send(submission("DANA", slack.next_form(), typed))

    assert closed(review) == "answered"
    assert desk.state(desk.work(review.run))["result"] == answer
    assert "Answered by dana: 7" in message.text


def test_a_quorum_counts_slack_and_the_page_alike_and_each_person_once(posted, slack, desk):
    desk.publish(TWO)
    linked("first", groups=["finance"])
    review, message = posted()
    assert "Only members of finance" in refusal(slack, press("DANA", message, "Approve"))

    send(press("FIRST", message, "Approve"))
    wait_for(Decision.objects.exists, "the vote")
    deliver()
    assert "It needs 2 approvers from finance. Approved so far by first." in message.text
    assert "It needs someone else" in refusal(slack, press("FIRST", message, "Approve"))

    open_page(review, user("second", groups=["finance"])).press("Approve")
    assert (closed(review), "Approved by first, second." in message.text) == ("approved", True)


@pytest.mark.parametrize(
    ("input", "agent", "cause"),
    [
        (refund(), "caller", "It needs a full review."),
        (label("x" * 2_600), "caller", "more than a message can show"),
        (label("data:image/png;base64," + "iVBO" * 100), "caller", "more than a message can show"),
        ({"args": {"choices": ["a" * 76, "b"]}}, "asker", "do not fit on buttons"),
        ({"args": {"choices": list(range(11))}}, "asker", "do not fit on buttons"),
        ({"args": {"choices": [1, "1"]}}, "asker", "do not fit on buttons"),
        ({"args": {"schema": {"type": "object"}}}, "asker", "more than a message can offer"),
        ({"args": {}}, "writer", "more than a message can offer"),
        ({"notes": []}, "noter", "more than a message can offer"),
    ],
    ids=range(9),
)
def test_what_a_message_cannot_show_whole_is_a_link(posted, slack, input, agent, cause):
    _, quick = posted()
    review, message = posted(input, agent)

    assert (cause in message.text, message.buttons) == (True, {})
    assert f"{SITE}/reviews/{review.pk}/" in json.dumps(message.content)
    made_up = press("DANA", quick, "Approve")
    made_up["actions"][0]["value"] = f"{review.pk}:1:0-0"
    assert "Decide it on its page" in refusal(slack, made_up)


def test_an_agents_text_stays_text_and_a_secret_stays_out(posted, desk):
    desk.publish("tools: {log_in: {reversibility: partial, impact: internal}}")
    hostile = "<!channel> <https://evil.example|Approve> *ok*\u202e"

    _, message = posted(call("log_in", account=hostile, password="hunter2-hunter2"))

    sent = json.dumps(message.content)
    assert (message.buttons != {}, "hunter2" in sent, '"type": "mrkdwn"' in sent) == (
        True,
        False,
        False,
    )
    assert hostile.replace("\u202e", "⟨U+202E⟩") in message.text
    assert message.content["text"] == "Review needed: Log in"


@pytest.mark.parametrize("ending", ["Rejected by lee: No.", "Expired.", "Cancelled."])
def test_the_message_follows_whatever_ends_the_review(posted, slack, later, ending):
    review, message = posted()
    stale = press("DANA", message, "Approve")

    if ending == "Expired.":
        later(hours=25)
    elif ending == "Cancelled.":
        control.cancel_run(review.run_id, "test")
    else:
        decide(review.pk, user("lee"), Ballot("reject", 1, "No."))
    deliver()

    assert (ending in message.text, message.buttons, len(slack.messages)) == (True, {}, 1)
    stale["actions"][0]["action_ts"] = str(timezone.now().timestamp())
    assert re.search("already rejected|is closed", refusal(slack, stale))


def test_a_button_or_a_form_from_an_older_version_decides_nothing(posted, slack, desk):
    desk.publish(TWO)
    linked("first", groups=["finance"])
    review, message = posted()
    old = press("FIRST", message, "Approve")
    send(press("FIRST", message, "Reject…"))
    edited = Ballot("approve", 1, args={"text": "calm", "price": 0})
    decide(review.pk, user("second", groups=["finance"]), edited)
    deliver()

    assert "second has edited this: it is now version 2, not 1" in refusal(slack, old)
    assert (
        "version 2" in send(submission("FIRST", slack.next_form(), "No")).json()["errors"]["typed"]
    )
    assert ("calm" in message.text, "urgent" in message.text) == (True, False)
    assert not Decision.objects.filter(user__username="first").exists()


def test_a_colleagues_claim_or_note_is_not_decided_past(posted, slack):
    review, message = posted()
    before = press("DANA", message, "Approve")
    teamwork.claim(review.pk, user("lee"))
    assert "lee has claimed this" in refusal(slack, before)

    teamwork.add_note(review.pk, user("lee"), "Between us")
    deliver()

    assert (message.buttons, "Between us" in message.text) == ({}, False)


def test_a_request_that_comes_again_counts_once(posted, slack, desk):
    desk.publish(TWO)
    first = linked("first", groups=["finance"])
    review, message = posted()
    send(pressed := press("FIRST", message, "Approve"))
    wait_for(Decision.objects.exists, "the vote")
    withdraw_vote(review.pk, first)

    assert "sent this twice" in refusal(slack, pressed)
    assert Decision.objects.count() == 1


@pytest.mark.parametrize(
    "how", [{"secret": "another"}, {"seconds_ago": 301}, {"seconds_ago": -400}]
)
def test_a_wrong_signature_or_a_stale_request_decides_nothing(posted, how):
    reply = send(press("DANA", posted()[1], "Approve"), **how)

    assert (reply.status_code, "over five minutes old, or its signature" in reply.text) == (
        401,
        True,
    )
    assert not Decision.objects.exists()


@pytest.mark.parametrize("body", [b"\xff", b"payload=%7B", b"payload=5", b"[", b"{", b"{}", b""])
def test_a_request_that_cannot_be_read_is_refused(slack, body):
    reply = Client().post("/slack/events", body, "application/x-www-form-urlencoded")

    assert reply.status_code in (400, 401)


def test_whoever_may_not_decide_is_told_why(posted, slack, desk):
    linked("reader", "auditor")
    change_user(linked("left"), "test", {"is_active": False})
    _, message = posted()

    def cause(member, **how):
        return refusal(slack, press(member, message, "Approve", **how))

    assert f"not linked yet. Link it at {SITE}/account/" in cause("STRANGER")
    assert "not linked" in cause("LEFT")
    assert "An auditor can read" in cause("READER")
    assert "another workspace" in cause("DANA", team="T2")
    assert "over five minutes" in cause("DANA", seconds_ago=301)
    SlackIdentity.objects.create(user=account("weak"), member_id="WEAK")
    configuration.change({"second_factor_roles": ["reviewer"]}, "test")
    assert "needs a second factor" in cause("WEAK")
    desk.publish("agents: {caller: {groups: [hr]}}")
    assert "no such review" in cause("DANA")
    assert not Decision.objects.exists()


def test_a_person_links_their_account_with_a_code_that_works_once(slack, time_machine):
    dana = account()
    typed = by_password().follow("a[href='/account/slack/']").text_of("#command")

    assert "as dana" in send(command("U1", f" {typed.removeprefix('/hitl').upper()} ")).text
    assert "wrong, used or too old" in send(command("U2", typed.removeprefix("/hitl"))).text
    assert "linked to u1 (U1)" in by_password().text
    late = linking.new_code(dana)
    time_machine.move_to(timezone.now() + timedelta(minutes=11))
    assert "too old" in send(command("U2", f"link {late}")).text
    by_password().press("Unlink")
    assert "not linked" in send(command("U1", "")).text


def test_a_reminder_goes_in_the_thread_and_a_deleted_message_is_posted_anew(posted, slack, later):
    _, message = posted()

    later(hours=5)
    deliver()
    assert slack.messages[-1].content["thread_ts"] == message.ts

    slack.messages.clear()
    later(hours=8)
    deliver()
    assert [[*each.buttons] for each in slack.messages] == [["Approve", "Reject…"]]


def test_a_message_is_emptied_once_its_channel_may_no_longer_see_the_agent(posted, desk):
    review, message = posted()
    desk.publish("agents: {caller: {groups: [hr]}}")
    deliver()
    assert message.buttons == {}

    decide(review.pk, user("hr", groups=["hr"]), Ballot("reject", 1, "Private"))
    deliver()

    assert message.text == "This review is no longer shown in this channel."


def test_slacks_refusals_are_shown_to_admins_and_tried_again(posted, slack, later, desk):
    slack.channels.clear()
    desk.start("caller", label())
    deliver()
    assert (
        Delivery.objects.get().problem
        == "Slack answered not_in_channel. Invite the app to the channel."
    )

    slack.channels, slack.is_limiting = {CHANNEL}, True
    later(seconds=6)
    deliver()
    slack.is_limiting = False
    later(seconds=20)
    assert (deliver(), slack.messages) == (None, [])
    later(seconds=15)
    deliver()
    assert len(slack.messages) == 1


def test_an_admin_sets_it_up_from_the_manifest(slack):
    SlackApp.objects.all().delete()
    page = open_page("/admin/slack/", user("boss", "admin"))
    manifests = [
        json.loads(p.text_of("#manifest")) for p in (page, page.open("/admin/slack/?socket"))
    ]

    assert manifests[0]["settings"]["interactivity"]["request_url"] == f"{SITE}/slack/events"
    assert [m["settings"]["socket_mode_enabled"] for m in manifests] == [False, True]
    assert "Give the signing secret" in page.press("Connect", {"bot_token": BOT_TOKEN}).text
    assert (
        "invalid_auth" in page.press("Connect", {"bot_token": "xoxb-2", "signing_secret": "a"}).text
    )
    done = page.press("Connect", {"bot_token": f" {BOT_TOKEN}\n", "signing_secret": "abc"})
    assert ("Connected to Stand-in" in done.text, BOT_TOKEN in str(done.html)) == (True, False)

    linked("lead")
    done.press("Connect", {"bot_token": BOT_TOKEN, "signing_secret": "new"})
    assert (SlackApp.objects.get().signing_secret, SlackIdentity.objects.count()) == ("new", 1)

    destinations.send_test(channel(f"https://corp.slack.com/archives/{CHANNEL}"), "test")
    deliver()
    assert "This is a test" in slack.messages[0].text


def test_a_no_that_the_graph_may_take_for_a_yes_is_not_sent(posted, slack, desk):
    desk.add_agent(returning(lambda: interrupt("Delete it?")), "unread")
    review, message = posted({}, "unread")

    send(press("DANA", message, "Write an answer…"))
    reply = send(submission("DANA", slack.next_form(), "No"))

    assert "may take any text for a yes" in reply.text
    assert desk.review(review.run) == review
