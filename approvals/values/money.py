"""Amounts of money, each in its own currency."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from babel import numbers

_LOCALE = "en_US"  # the pages are in English


@dataclass(frozen=True)
class Money:
    amount: Decimal
    currency: str  # empty where it is not known

    def __str__(self) -> str:
        """Never rounded: $0.004 is not shown as $0.00."""
        amount = self.amount.normalize()
        if not self.currency:
            return numbers.format_decimal(amount, locale=_LOCALE, decimal_quantization=False)
        return numbers.format_currency(
            amount, self.currency, locale=_LOCALE, decimal_quantization=False
        )

    def rounded(self) -> "Money":
        """To the currency's smallest unit, such as a cent or a yen."""
        return Money(round(self.amount, decimals_of(self.currency)), self.currency)


def decimals_of(currency: str) -> int:
    return numbers.get_currency_precision(currency)


def signs_of(currency: str) -> set[str]:
    """What people write beside an amount, such as CAD, CA$ and $."""
    symbol = numbers.get_currency_symbol(currency, _LOCALE)
    return {currency, symbol, *([symbol[-1]] if not symbol[-1].isalpha() else [])}


def currency_code(written: Any) -> str:
    """` eur` is EUR. Raises ValueError for anything but an ISO 4217 code."""
    code = written.strip().upper() if isinstance(written, str) else ""
    if not numbers.is_currency(code):
        raise ValueError(f"{str(written)[:40]!r} is not a currency code, such as USD or EUR.")
    return code


def with_conversion(own: Money, converted: Money | None) -> str:
    """Such as `¥5,000 ($32.50)`."""
    if converted is None or converted.currency == own.currency:
        return str(own)
    return f"{own} ({converted.rounded()})"
