"""Convert a call's cost into the site's currency, where that can be done without a guess."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from approvals.policy.cel.evaluation import evaluate
from approvals.policy.document import Policy
from approvals.policy.facts import Call, Declaration, Facts, as_cost, call_variables
from approvals.policy.vocabulary import fold
from approvals.values.money import currency_code

_NAMES_A_CURRENCY = {"currency", "currency_code", "currencycode", "ccy"}


def converted(
    policy: Policy, declaration: Declaration, call: Call, facts: Facts
) -> tuple[Facts, str]:
    """The facts with their cost, or without it and with the reason."""
    site = policy.currency
    facts = replace(facts, currency=site, cost_currency=site)
    if not facts.amount:
        return facts, ""
    try:
        currency = _currency_of(declaration, call, facts) or _undeclared(call.args, site)
    except ValueError as error:
        cause = str(error).rstrip(".")
        return replace(facts, currency="", rate=None), f"Its currency is not known: {cause}"
    try:
        cost = as_cost(facts.amount * (rate := _rate(policy, currency)))
    except ValueError as error:
        cause = str(error).rstrip(".")
        return replace(facts, currency=currency, rate=None), f"It cannot be converted. {cause}"
    return replace(facts, currency=currency, rate=rate, cost=cost), ""


def names_another_currency(value: Any, site: str) -> bool:
    return any(fold(named) not in (site.casefold(), "") for named in _currencies_in(value))


def _currency_of(declaration: Declaration, call: Call, facts: Facts) -> str | None:
    if source := declaration.expressions.get("currency"):
        return currency_code(evaluate(source, call_variables(call, facts.tags)))
    return declaration.currency


def _undeclared(args: Mapping[str, Any], site: str) -> str:
    """The argument may be the cost's currency, or that of a price which is only looked up."""
    if names_another_currency(args, site):
        raise ValueError(
            f"the call names another than {site}, and the tool does not declare its cost's currency"
        )
    return site


def _rate(policy: Policy, currency: str) -> Decimal:
    if (rate := policy.rate_of(currency)) is None:
        raise ValueError(f"The policy has no rate for {currency}")
    return rate


def _currencies_in(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            if fold(key) in _NAMES_A_CURRENCY and item is not None:
                yield item
            else:
                yield from _currencies_in(item)
    elif isinstance(value, list):
        for item in value:
            yield from _currencies_in(item)
