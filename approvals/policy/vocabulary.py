"""The closed sets and number types that the policy is written in."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, get_args
from unicodedata import category

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StringConstraints,
    ValidationInfo,
)

from approvals.values.money import currency_code, signs_of

Tier = Literal["auto", "quick", "full", "deny"]
Reversibility = Literal["reversible", "partial", "irreversible"]
Impact = Literal["internal", "limited", "broad"]
Autonomy = Literal["supervised", "standard", "autonomous"]

TIERS: tuple[Tier, ...] = get_args(Tier)
MAX_AMOUNT = Decimal(10) ** 12
LONGEST_PERIOD = timedelta(days=3_650)
# The context for validating what a release has stored, which must open even where today's checks
# would refuse it.
STORED = {"is_stored": True}

_AMOUNT = re.compile(r"(\D{0,5}?)\s*((?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?|\.\d+)\s*(\D{0,3})")
_PERCENTAGE = re.compile(r"(\d*\.?\d+)\s*%")
_PERIOD = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*([a-z]+)")
_UNIT_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_UNITS = _UNIT_SECONDS | {
    spelled: seconds
    for names, seconds in {
        "sec second": 1,
        "min minute": 60,
        "hr hour": 3_600,
        "day": 86_400,
        "w wk week": 7 * 86_400,
        "mo month": 30 * 86_400,
        "y yr year": 365 * 86_400,
    }.items()
    for name in names.split()
    for spelled in (name, f"{name}s")
}


def rank(tier: str) -> int:
    return TIERS.index(tier)


def highest(*tiers: Tier) -> Tier:
    return max(tiers, key=rank)


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def fold(value: Any) -> Any:
    return value.strip().casefold() if isinstance(value, str) else value


def plain_number(value: Decimal) -> int | float | str:
    """Text only where a float would lose digits."""
    if value == value.to_integral_value():
        return int(value)
    return float(value) if Decimal(str(float(value))) == value else f"{value.normalize():f}"


def is_stored(info: ValidationInfo) -> bool:
    return bool(info.context and info.context.get("is_stored"))


def plain_amount(value: Any, currency: str = "USD") -> Any:
    """`$1,200.50` is a number. A comma anywhere else could be a decimal point, so it stays."""
    found = isinstance(value, str) and _AMOUNT.fullmatch(value.strip())
    if not found or (found[1] + found[3]).strip().upper() not in ("", *signs_of(currency)):
        return value
    return found[2].replace(",", "")


def in_site_currency(value: Any, info: ValidationInfo) -> Any:
    """The validation's context names the currency. `€300` is never taken for $300."""
    currency = (info.context or {}).get("currency", "USD")
    plain = plain_amount(value, currency)
    found = isinstance(plain, str) and _AMOUNT.fullmatch(plain.strip())
    if found and any(category(character) == "Sc" for character in found[1] + found[3]):
        raise ValueError(f"Write the amount in {currency}, which is the site's currency.")
    return plain


def plain_share(value: Any) -> Any:
    """`5%` is 0.05."""
    found = isinstance(value, str) and _PERCENTAGE.fullmatch(value.strip())
    return f"{Decimal(found[1]) / 100:f}" if found else value


def _parse_period(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    found = _PERIOD.fullmatch(fold(str(value)))
    if not found or found[2] not in _UNITS:
        raise ValueError("Write a number and a unit, such as 30 minutes, 4 hours or 1 month.")
    if found[2] == "m" and str(value).rstrip().endswith("M"):
        raise _minutes_or_months(found[1])
    seconds = round(float(found[1]) * _UNITS[found[2]])
    if not 1 <= seconds <= LONGEST_PERIOD.total_seconds():
        raise ValueError(f"Must be between 1s and {LONGEST_PERIOD.days}d.")
    return timedelta(seconds=seconds)


def _parse_cap_period(value: Any, info: ValidationInfo) -> timedelta:
    """A cap within `1m` that was meant for a month would let its total through every minute."""
    found = _PERIOD.fullmatch(fold(str(value)))
    if found and found[2] == "m" and not is_stored(info):
        raise _minutes_or_months(found[1])
    return _parse_period(value)


def _minutes_or_months(number: str) -> ValueError:
    plural = "" if number == "1" else "s"
    return ValueError(f"“m” is ambiguous. Write {number} minute{plural} or {number} month{plural}.")


def _format_period(length: timedelta) -> str:
    seconds = int(length.total_seconds())
    if length == timedelta(days=1):
        return "24h"
    return next(f"{seconds // size}{u}" for u, size in _UNIT_SECONDS.items() if seconds % size == 0)


AnyCase = BeforeValidator(fold)
_AsNumber = PlainSerializer(plain_number, when_used="json")

Share = Annotated[
    Decimal, Field(ge=0, le=1, decimal_places=6), BeforeValidator(plain_share), _AsNumber
]
Amount = Annotated[
    Decimal,
    Field(ge=0, lt=MAX_AMOUNT, decimal_places=6),
    BeforeValidator(in_site_currency),
    _AsNumber,
]
Currency = Annotated[str, BeforeValidator(currency_code)]
Rate = Annotated[Decimal, Field(gt=0, lt=10**9, decimal_places=12), _AsNumber]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Name = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, min_length=1, max_length=150, pattern=r"^[^\x00-\x1f]+$"
    ),
]
Tag = Annotated[Name, AnyCase]
Period = Annotated[
    timedelta, BeforeValidator(_parse_period), PlainSerializer(_format_period, when_used="json")
]
CapPeriod = Annotated[
    timedelta,
    BeforeValidator(_parse_cap_period),
    PlainSerializer(lambda length: _format_period(length).replace("m", "min"), when_used="json"),
]
