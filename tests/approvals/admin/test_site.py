"""Who gets in, the records, autonomy and kill switches."""

import pytest
from django.contrib import admin

from approvals.admin.site import ROUTES
from approvals.core import catalog
from approvals.models import Action, AuditEvent, Decision, KillSwitch, PolicyVersion, Trust
from tests.approvals.admin.conftest import Visitor
from tests.approvals.policy.lab import Lab
from tests.support.desk import user

CARD, MARKUP = "4111-1111-1111", "<img src=x>\u202e\x00"


def every_page():
    lists = [f"{model._meta.app_label}/{model._meta.model_name}/" for model in admin.site._registry]
    return ["", *lists, *(route for route, *_ in ROUTES)]


def pages_of(model):
    base = f"approvals/{model._meta.model_name}/"
    return [base, *(f"{base}{row.pk}/change/" for row in model.objects.all())]


def test_a_visitor_logs_in_on_the_sites_own_page_and_comes_back(db, client):
    reply = client.get("/admin/policy/rules/", follow=True)

    assert reply.redirect_chain[-1][0] == "/login/?next=/admin/policy/rules/"


@pytest.mark.parametrize("role", ["reviewer", "agent"])
def test_only_an_admin_gets_in(db, role):
    visitor = Visitor(user("someone", role))
    actions = ["approvals/policyversion/1/roll-back-from/1/", "approvals/apitoken/1/revoke/"]

    assert {visitor.open(path).reply.status_code for path in every_page()} == {403}
    assert {visitor.post(path).reply.status_code for path in every_page() + actions} == {403}


def test_the_kill_switch_is_one_click_away_and_then_a_banner_on_every_page(first):
    pages = [path for path in every_page() if path != "policy/draft/backtest/"]  # part of a page
    assert all('action="/kill-switch/"' in first.open(path).html for path in pages)

    first.post("/kill-switch/")

    banner = "The kill switch is on for all agents"
    assert [path for path in pages if banner not in first.open(path).html] == []


def test_one_tool_can_be_stopped_and_switched_back_on(first):
    catalog.note_tool("shop", "refund", None, None)
    catalog.note_tool("research", "search", None, None)
    form = first.open("approvals/killswitch/add/")

    assert "would stop nothing" in form.send(agent="research", tool="refund").text
    form.send(tool="refund", reason="Double charges")
    page = form.send(tool="refund")

    switch = KillSwitch.objects.engaged().get()
    assert switch.covers("shop", "refund")
    assert not switch.covers("research", "search")
    assert f'formaction="/kill-switch/{switch.pk}/release/"' in page.html
    assert AuditEvent.objects.filter(kind="kill_switch.engaged", actor="admin-a").count() == 1


def test_a_level_shows_how_it_was_earned_and_can_be_pinned(desk, first):
    lab = Lab(desk)
    lab.decide(lab.call("refund", "ana", amount=20))
    listed, page = pages_of(Trust)
    earned = "1 completed run, 100% approved of 1 decision. Standard takes 5 runs and 85%."
    assert f"Supervised {earned}" in first.open(listed).text

    assert "Standard Pinned by an admin." in first.open(page).send(pinned="standard").text
    assert lab.call("tag_ticket", "ana").tier == "auto"
    first.open(page).send(pinned="")

    assert lab.call("tag_ticket", "ana").tier == "quick"
    assert AuditEvent.objects.filter(kind="autonomy.pinned", actor="admin-a").count() == 2


def test_records_mask_secrets_keep_text_as_text_and_cannot_be_changed(desk, first):
    lab = Lab(desk)
    action = lab.call("refund", amount=50, card=CARD, note=MARKUP)
    lab.decide(action, args=action.args | {"amount": 40}, reason=f"Checked {CARD} {MARKUP}")
    models = (Action, Decision, AuditEvent, PolicyVersion)

    pages = [first.open(path) for model in models for path in pages_of(model)]

    assert {page.reply.status_code for page in pages} == {200}
    assert not [page.url for page in pages if CARD in page.html or "<img src=x" in page.html]
    assert "<img src=x>⟨U+202E⟩" in pages[1].text
    assert "Refunded to ••••••••" in pages[1].text
    for model in models:
        listed, row, *_ = pages_of(model)
        for path in (row, row.replace("change", "delete"), f"{listed}add/"):
            assert first.post(path, {"post": "yes"}).reply.status_code == 403


@pytest.mark.parametrize(
    "query", ["card__startswith=4", "args__contains=4111", "run__secret__contains=4"]
)
def test_a_list_cannot_be_filtered_by_what_is_masked(desk, first, query):
    Lab(desk).call("refund", amount=50, card=CARD)

    assert first.open(f"approvals/action/?{query}").reply.status_code == 400


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("user/?password__startswith=pbkdf2", 400),
        ("apitoken/?digest__startswith=a", 400),
        ("trust/?account__password__startswith=p", 400),
        ("user/?is_active__exact=1", 200),
        ("user/?groups__id__exact=1", 200),
        ("user/?groups__isnull=True", 200),
    ],
)
def test_a_list_takes_only_its_own_filters_so_no_hash_can_be_spelled_out(
    desk, first, query, status
):
    assert first.open(f"approvals/{query}").reply.status_code == status
