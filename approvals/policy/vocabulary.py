"""The closed sets and number types that the policy is written in."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StringConstraints,
)

Tier = Literal["auto", "quick", "full", "deny"]
Reversibility = Literal["reversible", "partial", "irreversible"]
Impact = Literal["internal", "limited", "broad"]
Autonomy = Literal["supervised", "standard", "autonomous"]

TIERS: tuple[Tier, ...] = get_args(Tier)
MAX_DOLLARS = Decimal(10) ** 12
LONGEST_PERIOD = timedelta(days=3_650)
_AMOUNT = re.compile(r"\$?\s*((?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?|\.\d+)")
_PERCENTAGE = re.compile(r"(\d*\.?\d+)\s*%")
_PERIOD = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*([smhd]|(?:sec|second|min|minute|hr|hour|day)s?)")
_UNIT_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}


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


def plain_amount(value: Any) -> Any:
    """`$1,200.50` is a number. A comma anywhere else could be a decimal point, so it stays."""
    found = isinstance(value, str) and _AMOUNT.fullmatch(value.strip())
    return found[1].replace(",", "") if found else value


def plain_share(value: Any) -> Any:
    """`5%` is 0.05."""
    found = isinstance(value, str) and _PERCENTAGE.fullmatch(value.strip())
    return f"{Decimal(found[1]) / 100:f}" if found else value


def _parse_period(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    found = _PERIOD.fullmatch(fold(str(value)))
    if not found:
        raise ValueError("Write a number and a unit (s, m, h or d), such as 30m or 24h.")
    if found[2] == "m" and str(value).rstrip().endswith("M"):
        raise ValueError(
            "M could mean minutes or months. Write 30m for minutes, or 30d for a month."
        )
    seconds = round(float(found[1]) * _UNIT_SECONDS[found[2][0]])
    if not 1 <= seconds <= LONGEST_PERIOD.total_seconds():
        raise ValueError(f"Must be between 1s and {LONGEST_PERIOD.days}d.")
    return timedelta(seconds=seconds)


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
Dollars = Annotated[
    Decimal,
    Field(ge=0, lt=MAX_DOLLARS, decimal_places=6),
    BeforeValidator(plain_amount),
    _AsNumber,
]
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
