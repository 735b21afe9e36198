import json
import logging
import re
from urllib.parse import parse_qsl

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.core.reviews.permissions import group_named
from approvals.integrations import inert
from approvals.integrations import transport as base
from approvals.integrations.chat import transport
from approvals.models import Delivery
from tests.approvals.integrations.conftest import SITE, channel, deliver
from tests.support.receivers import HANG
from tests.support.work import TWO_FROM_FINANCE, label, refund

TOKEN = "s3cret" + "a" * 26
URLS = {
    "Slack": f"https://hooks.slack.com/services/T0000/B0000/{TOKEN}",
    "Microsoft Teams": f"workflows://teams.example.com/workflow1/{TOKEN}",
    "Discord": f"https://discord.com/api/webhooks/1234/{TOKEN}",
    "Google Chat": f"gchat://space/key/{TOKEN}",
    "Mattermost": f"mmosts://chat.example.com/{TOKEN}",
    "Rocket.Chat": f"rockets://hook/{TOKEN}@chat.example.com",
    "Zulip": f"zulip://bot@example/{TOKEN}/general",
    "Webex": f"wxteams://{TOKEN * 3}",
    "Telegram": f"tgram://123456789:{TOKEN}/1234",
    "ntfy": f"ntfys://ntfy.example.com/{TOKEN}",
    "Gotify": f"gotifys://push.example.com/{TOKEN}",
    "Pushover": f"pover://user@{TOKEN}",
    "PagerDuty": f"pagerduty://key@{TOKEN}",
    "Apprise API": f"apprises://apprise.example.com/{TOKEN}",
    "JSON": f"jsons://example.com/{TOKEN}",
}
SMUGGLED = "<!channel> @everyone <at>boss</at> [ok](https://pay.example.com) &lt;"


def words_in(request):
    def texts(value):
        if isinstance(value, dict | list):
            return " ".join(map(texts, value.values() if isinstance(value, dict) else value))
        return str(value)

    is_json = request.body.startswith(b"{")
    return texts(json.loads(request.body) if is_json else dict(parse_qsl(request.body.decode())))


def test_every_service_gets_our_link_and_none_of_the_agents_markup(service, waiting):
    assert {name: transport.service_of(url) for name, url in URLS.items()} == {
        name: name for name in transport.SERVICES.values()
    }
    review = waiting(label(SMUGGLED))
    for name, url in URLS.items():
        channel(url, name)

    deliver()

    assert {delivery.problem for delivery in Delivery.objects.all()} == {""}
    assert len(service.requests) == len(URLS)
    for request in service.requests:
        words = words_in(request)
        assert f"{SITE}/reviews/{review.pk}/" in words, words
        assert "everyone" in words
        assert not re.search(r"<!channel|@everyone|<at>|\[ok\]|pay\.example|&lt;!", words), words


def test_no_service_follows_a_redirect_or_logs_its_url(service, caplog):
    caplog.set_level(logging.DEBUG)
    service.status, service.headers = 307, {"Location": f"http://{service.host}/elsewhere"}

    for url in URLS.values():
        with pytest.raises(base.Undelivered) as raised:
            transport.send(f"{url}?redirect=yes", "Subject", "Body")
        assert TOKEN not in str(raised.value)

    assert [request.path == "/elsewhere" for request in service.requests] == [False] * len(URLS)
    assert TOKEN not in caplog.text


def test_a_message_too_long_for_its_service_keeps_its_start_and_its_link(service):
    lines = [f"- Line {number} {'x' * 90}" for number in range(30)]

    transport.send(URLS["PagerDuty"], "Subject", "\n".join([*lines, "", SITE]))

    summary = service.requests[0].json["payload"]["summary"]
    assert len(summary) <= 1_024
    assert summary.splitlines() == ["Subject", *lines[:9], "…", "", SITE]


@pytest.mark.parametrize(
    "url",
    [
        f"{URLS['Discord']}?thread_id=987",
        f"{URLS['Discord']}?wait=true&thread_id=987",
        f"discord://1234/{TOKEN}?thread_id=987",
        f"discord://1234/{TOKEN}?thread=987",
    ],
)
def test_a_discord_url_keeps_its_thread(service, url):
    transport.send(url, "Subject", "Body")

    assert [request.path for request in service.requests] == [
        f"/api/webhooks/1234/{TOKEN}?thread_id=987"
    ]


def test_a_refusal_is_reported_by_its_status(service):
    service.status = 404

    with pytest.raises(base.Undelivered, match="It answered with status 404"):
        transport.send(URLS["Slack"], "Subject", "Body")


def test_a_channel_that_hangs_is_given_up_on_whatever_its_url_asks(receive, monkeypatch):
    monkeypatch.setattr(base, "TIMEOUT_SECONDS", 0.1)

    with pytest.raises(base.Undelivered, match="did not answer in time"):
        transport.send(f"json://{receive(HANG).host}/?rto=9999", "Subject", "Body")


@pytest.mark.parametrize(
    "url",
    [
        *(f"{scheme}://" for scheme in ("syslog", "dbus", "gnome", "macosx", "windows", "slack")),
        "mailto://name:password@example.com",
        "https://example.com/hook",
        "json://[",
        "not a url",
    ],
)
def test_a_url_for_anything_but_a_chat_service_is_refused(url):
    with pytest.raises(base.BadAddress, match="They are Slack, Microsoft Teams"):
        transport.service_of(url)


@pytest.mark.parametrize("name", ["Slack", "Microsoft Teams", "Discord", "Telegram"])
def test_a_url_that_would_read_a_file_is_refused(name, tmp_path):
    (card := tmp_path / "card.json").write_text("{}")

    with pytest.raises(base.BadAddress, match="Leave out the template option"):
        transport.service_of(f"{URLS[name]}?template={card}")


def test_a_groups_channel_hears_what_is_routed_or_escalated_to_it(desk, waiting, receive, later):
    desk.publish(TWO_FROM_FINANCE + "review: {escalate_to: leads}")
    heard = {name: receive() for name in ("", "finance", "leads")}
    for name, receiver in heard.items():
        group = group_named(name) if name else None
        channel(receiver, name or "all", ["new_review", "escalation"], group=group)
    waiting(refund(240)), waiting(refund(5_000, "C-2", "O-2"))

    deliver()
    later(hours=12)
    deliver()

    assert {name: [r.json["title"] for r in got.requests] for name, got in heard.items()} == {
        "": ["2 new reviews", "2 escalations"],
        "finance": ["Review needed: Refund · $5,000.00", "Escalated: Refund · $5,000.00"],
        "leads": ["2 escalations"],
    }


def test_ordinary_text_is_left_as_it_is():
    text = "wrong_size: 2 for $1,200.50 (P&P included). Sorry!"

    assert inert.for_chat(text, 100) == text


@settings(derandomize=True, max_examples=300, database=None)
@given(st.lists(st.sampled_from([*"<>[]()@*_~`|&;:/.\\ \n\u200b!#", "com", "https", "lt"])))
def test_no_text_becomes_a_link_a_mention_or_a_second_line(parts):
    quoted = inert.for_chat("".join(parts), 200)

    assert not re.search(r"[<>@*~`|\n\u200b]|\]\(|://|\w\.com|&#?\w+;", quoted)


def test_a_message_gives_an_amount_in_its_own_currency(desk, waiting, service):
    desk.publish("{rates: {JPY: 0.0065}, tools: {refund: {currency: JPY}}}")
    channel(URLS["Slack"])
    waiting(refund(5000))

    deliver()

    (request,) = service.requests
    assert "¥5,000 ($32.50)" in words_in(request)
    assert "$5,000" not in words_in(request)
