"""A cost is shown and confirmed in its own currency, and judged in the site's."""

from decimal import Decimal

import pytest

from approvals.values.money import Money
from tests.support.pages import open_page

POLICY = """
rates: {EUR: 1.08, JPY: 0.0065}
tools:
  pay: {cost: args.amount, currency: args.currency}
  plain: {cost: args.amount}
rules:
  - {name: small, when: cost <= 40, then: auto, exempt: true,
     cap: {per: tool, total: 50, within: 1d}}
"""


@pytest.fixture
def pay(desk, submit):
    desk.publish(POLICY)
    return lambda amount, currency, tool="pay": submit(
        tool, {"amount": amount, "currency": currency}
    )


@pytest.mark.parametrize(
    ("amount", "currency", "shown"),
    [
        ("5000", "JPY", "¥5,000"),
        ("12.5", "EUR", "€12.50"),
        ("1.5", "KWD", "KWD1.500"),
        ("0.004", "USD", "$0.004"),
    ],
)
def test_an_amount_has_its_own_sign_and_decimals(amount, currency, shown):
    assert str(Money(Decimal(amount), currency)) == shown


def test_rules_and_caps_count_the_converted_cost(pay):
    yen, euros, more = pay(5000, "JPY"), pay(10, " eur"), pay(7, "USD")

    assert (yen.amount, yen.currency, yen.rate, yen.cost) == (5000, "JPY", Decimal("0.0065"), 32.5)
    assert [yen.tier, euros.tier, more.tier] == ["auto", "auto", "full"]
    assert "has had $43.30 of $50.00" in " ".join(more.assessment.reasons)


def test_the_page_shows_and_confirms_the_amount_in_its_own_currency(pay):
    page = open_page(pay(50_000, "JPY").reviews.get())

    assert "¥50,000" in page.text_of("h1")
    assert "$50,000" not in page.text
    assert "Yes, approve ¥50,000 ($325.00)" in page.press("Approve").text


@pytest.mark.parametrize("currency", ["GBP", "pounds", None, 826])
def test_a_currency_with_no_rate_gets_a_full_review(pay, currency):
    action = pay(1, currency)

    assert (action.tier, action.rate, action.assessment.confirm) == ("full", None, True)
    assert "$" not in str(action)


def test_a_call_that_names_another_currency_than_its_tool_declares_shows_no_sign(pay):
    other, own = pay(5, "JPY", "plain"), pay(5, "usd", "plain")

    assert (other.tier, other.shown_cost) == ("full", "5")
    assert (own.tier, own.shown_cost) == ("auto", "$5.00")


def test_spend_is_not_forgotten_when_the_sites_currency_changes(desk, pay):
    pay(40, "USD")

    desk.publish(
        POLICY.replace("rates: {EUR: 1.08, JPY: 0.0065}", "currency: EUR\nrates: {USD: 0.9}")
    )

    assert [pay(15, "EUR").tier, pay(14, "EUR").tier] == ["full", "auto"]


def test_a_later_rate_can_ask_more_of_an_action_and_rewrites_no_amount(desk, pay):
    action = pay(100, "EUR")

    two = "  - {name: two, when: cost > 200, then: full, approvals: 2}"
    desk.publish(POLICY.replace("1.08", "3") + two)

    review = action.reviews.get()
    assert (review.approvals_needed, review.action.shown_cost) == (2, "€100.00 ($108.00)")


def test_a_cost_that_is_not_declared_is_not_called_nothing(desk, submit):
    desk.publish("tools: {close: {reversibility: partial}}")

    criteria = open_page(submit("close", {}).reviews.get()).text_of(".criteria")

    assert criteria.startswith("Cost Not stated")
