"""What a backtest finds. It is stored, and printed by `--json`, as it is declared here."""

from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, PlainSerializer

from approvals.policy.vocabulary import TIERS, Tier, plain_number

Money = Annotated[Decimal, PlainSerializer(plain_number, when_used="json")]


class Figures(BaseModel):
    """The history under one policy."""

    tiers: dict[Tier, int] = dict.fromkeys(TIERS, 0)
    reviews: int = 0
    reviews_a_day: float | None = None
    reviewer_hours: float = 0
    reviewer_hours_a_day: float | None = None
    money_unreviewed: Money = Decimal(0)
    currency: str = "USD"  # the policy's
    rejected_passing: int = 0
    incidents_passing: int = 0
    edited_passing: int = 0
    unjudged_passing: int = 0


class Miss(BaseModel):
    """A rejected action, or an incident's, that would run with no review."""

    number: int  # its place in the history, from 1
    id: str
    run: str
    tool: str
    cost: Money
    incident: bool
    passed_before: bool
    reason: str


class ToolChange(BaseModel):
    tool: str
    actions: int = 0
    reviews_before: int = 0
    reviews_after: int = 0
    changed: int = 0


class Report(BaseModel):
    actions: int = 0
    days: float | None = None
    rejected: int = 0
    incidents: int = 0
    before: Figures = Figures()
    after: Figures = Figures()
    misses: list[Miss] = []  # the worst of them
    changed: int = 0
    unjudged_now_passing: int = 0
    unjudged_now_stopped: int = 0
    tools: list[ToolChange] = []  # those with a change
    seconds_to_decide: dict[str, int] = {}  # by tier, behind the hours
    notes: list[str] = []
