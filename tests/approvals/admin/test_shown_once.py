import re

import pytest
from django.contrib.sessions.models import Session

from approvals.accounts.users import user_for_token
from approvals.integrations import destinations
from approvals.models import ApiToken, AuditEvent, Destination, Medium

HOOK = {"name": "Ledger", "topics": ["review.decided"]}
URL = "https://ledger.example.com/hook"
SECRET = re.compile(r"(hitl|whsec)_[\w+/=-]{30,}")


def own_token(admin):
    return "/account/tokens/", {}


def issued_token(admin):
    return "/admin/approvals/apitoken/add/", {"user": admin.user.pk}


def new_webhook(admin):
    return "/admin/approvals/webhook/add/", HOOK | {"new_url": URL}


def replaced_secret(admin):
    webhook = destinations.add(Medium.WEBHOOK, "test", url=URL, **HOOK)
    return f"/admin/approvals/webhook/{webhook.pk}/secret/", {}


@pytest.mark.parametrize("form", [own_token, issued_token, new_webhook, replaced_secret])
def test_a_secret_is_shown_once_and_a_reload_makes_no_other(first, second, form):
    first.open("/admin/")  # which publishes the first policy
    address = first.client.post(*form(first))["Location"]
    sessions = [session.get_decoded() for session in Session.objects.all()]
    on_the_way, events = f"{address} {first.client.cookies} {sessions}", AuditEvent.objects.count()

    assert not SECRET.search(second.open(address).html)
    secret = SECRET.search(first.open(address).text)[0]
    reloaded = first.open(address)

    assert user_for_token(secret) or Destination.objects.get().signing_secret == secret
    assert secret not in on_the_way + reloaded.html
    assert secret.encode().hex() not in on_the_way
    assert "shown only once" in reloaded.text
    assert AuditEvent.objects.count() == events
    assert ApiToken.objects.count() + Destination.objects.count() == 1
