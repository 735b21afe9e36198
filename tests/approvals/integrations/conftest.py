import threading
from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.utils import timezone
from requests.adapters import HTTPAdapter

from approvals.core.reviews.deadlines import pass_deadlines
from approvals.integrations import destinations
from approvals.integrations.dispatcher import Dispatcher
from approvals.integrations.slack import setup
from approvals.integrations.topics import FOR_PEOPLE, FOR_WEBHOOKS
from approvals.models import Medium
from tests.support.desk import user
from tests.support.receivers import MailServer, Receiver
from tests.support.slack import BOT_TOKEN, SIGNING_SECRET, Slack

SITE = "https://review.example.com"


@pytest.fixture(autouse=True)
def _site(transactional_db, settings):
    settings.HITL_BASE_URL = SITE


@pytest.fixture
def smtp(settings):
    with MailServer() as server:
        settings.HITL_MAIL, settings.DEFAULT_FROM_EMAIL = True, "reviews@example.com"
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", server.port
        yield server


@pytest.fixture
def receive():
    with ExitStack() as stack:
        yield lambda *args, **headers: stack.enter_context(Receiver(*args, **headers))


@pytest.fixture
def service(receive, monkeypatch):
    """Stands in for every chat service: their requests go to a receiver on loopback."""
    receiver, send = receive(), HTTPAdapter.send

    def send_here(adapter, request, **options):
        request.url = f"http://{receiver.host}{request.path_url}"
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", send_here)
    return receiver


@pytest.fixture
def later(time_machine):
    """`later(hours=4)` moves the clock on, and passes the deadlines that fall due."""

    def move(**length):
        time_machine.move_to(timezone.now() + timedelta(**length))
        pass_deadlines()

    return move


def deliver(dispatcher=None):
    """Let a dispatcher send all that is due."""
    dispatcher = dispatcher or Dispatcher(threading.Event())
    while True:
        more = dispatcher.make_round() == 0
        threads = [each for lane in dispatcher.threads.values() for each in lane.started.values()]
        for thread in threads:
            thread.join()
        for lane in dispatcher.threads.values():
            lane.started.clear()
        if not (more or threads):
            return


def person(name, role="reviewer", groups=()):
    account = user(name, role, groups)
    account.email = f"{name}@example.com"
    account.save()
    return account


def webhook(receiver, name="orders", topics=FOR_WEBHOOKS):
    return destinations.add(Medium.WEBHOOK, "test", name=name, url=receiver.url, topics=[*topics])


def channel(to, name="support", topics=FOR_PEOPLE, **more):
    url = to if isinstance(to, str) else to.url.replace("http://", "json://")
    return destinations.add(Medium.CHANNEL, "test", name=name, url=url, topics=[*topics], **more)


@pytest.fixture
def slack(settings):
    with Slack() as server:
        settings.HITL_SLACK_API = server.url
        setup.connect("test", BOT_TOKEN, SIGNING_SECRET, "")
        yield server
