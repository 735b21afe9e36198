"""Admin shows an action's money as money, and says only what is known of it."""

import pytest

from approvals.models import Action
from tests.support.work import call, label


def page_of(admin, review):
    return admin.open(f"approvals/action/{review.action_id}/change/").text


def test_an_unstated_cost_and_confidence_are_named_as_such(waiting, first):
    text = page_of(first, waiting(call("log_in", account="acme", password="tulip")))

    assert "Cost: Not stated" in text
    assert "Confidence: Not stated" in text
    assert "log_in caller Not stated" in first.open("approvals/action/").text


def test_a_stated_cost_and_confidence_are_shown(desk, waiting, first):
    desk.publish("tools: {label: {confidence: 0.8}}")

    text = page_of(first, waiting(label(price=3)))

    assert "Costs $3.00" in text
    assert "The agent is 80% sure" in text
    assert "label caller $3.00" in first.open("approvals/action/").text


@pytest.mark.parametrize(("spend", "shown"), [("1234.5", "€1,234.50"), (None, "Not known")])
def test_a_sessions_spend_is_money_in_the_sites_currency(desk, waiting, first, spend, shown):
    desk.publish("currency: EUR")
    review = waiting(label(price=3))
    assessed = review.action.assessed
    assessed["context"]["session_spend"] = spend
    Action.objects.update(assessed=assessed)

    assert f"Unapproved spend in the session: {shown}" in page_of(first, review)
