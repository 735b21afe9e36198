"""The policy's numbers. Titles and descriptions here are the labels and help text in admin."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from approvals.policy.vocabulary import Amount, AnyCase, Count, Frozen, Name, Period, Share

LONGEST_TIMEOUT = timedelta(minutes=10)


class Thresholds(Frozen):
    auto_below: Share = Field(
        Decimal("0.30"), title="Run alone below", description="A lower score needs no review."
    )
    full_above: Share = Field(
        Decimal("0.70"),
        title="Full review above",
        description="A higher score gets a full review. Between the two, a quick one.",
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.auto_below > self.full_above:
            raise ValueError(
                f"The thresholds are crossed: auto_below ({self.auto_below}) "
                f"is above full_above ({self.full_above})."
            )
        return self


class CostBands(Frozen):
    free_below: Amount = Field(
        Decimal("0.01"),
        title="No cost below",
        description="In the site's currency. Less counts as no cost.",
    )
    low_below: Amount = Field(
        Decimal(1),
        title="Low cost below",
        description="In the site's currency. Less counts as low cost.",
    )
    medium_below: Amount = Field(
        Decimal(10),
        title="Medium cost below",
        description="In the site's currency. Less is medium; the rest has a level of 1.",
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.free_below <= self.low_below <= self.medium_below:
            raise ValueError("The bands are crossed: keep free_below ≤ low_below ≤ medium_below.")
        return self


class Levels(Frozen):
    low_cost: Share = Field(Decimal("0.3"), description="The level of a low cost.")
    medium_cost: Share = Field(Decimal("0.6"), description="The level of a medium cost.")
    partial: Share = Field(
        Decimal("0.5"),
        title="Partly reversible",
        description="Reversible is 0 and irreversible is 1.",
    )
    limited: Share = Field(
        Decimal("0.4"), title="Limited impact", description="Internal is 0 and broad is 1."
    )
    limited_up_to: Count = Field(
        5, title="Limited impact up to", description="People. A larger head count is broad impact."
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low_cost > self.medium_cost:
            raise ValueError("The levels are crossed: low_cost is above medium_cost.")
        return self


class Formula(Frozen):
    kind: Annotated[Literal["max", "weighted"], AnyCase] = Field(
        "max",
        title="Formula",
        description="The highest level plus a share of doubt, or a weighted sum of all four. "
        "The sum separates actions that would tie; a level of 1 still means a full review.",
    )
    doubt: Share = Field(
        Decimal("0.5"),
        title="Share of doubt",
        description="How much of (1 - confidence) is added to the highest level.",
    )
    cost_weight: Share = Field(Decimal("0.3"), description="For the weighted sum.")
    reversibility_weight: Share = Field(Decimal("0.3"), description="For the weighted sum.")
    impact_weight: Share = Field(Decimal("0.3"), description="For the weighted sum.")
    doubt_weight: Share = Field(Decimal("0.1"), description="For the weighted sum.")


class AutonomySettings(Frozen):
    enabled: bool = Field(
        True, title="People earn trust", description="Off, everyone gets the plain thresholds."
    )
    standard_runs: Count = Field(
        5, title="Standard: runs", description="Completed runs needed for the standard level."
    )
    standard_rate: Share = Field(
        Decimal("0.85"),
        title="Standard: approval rate",
        description="The share of decisions that must be approvals, such as 0.9 or 90%.",
    )
    standard_auto_below: Share = Field(
        Decimal("0.45"),
        title="Standard: run alone below",
        description="At this level, a lower score needs no review.",
    )
    autonomous_runs: Count = Field(
        50, title="Autonomous: runs", description="Completed runs needed for the top level."
    )
    autonomous_rate: Share = Field(
        Decimal("0.90"),
        title="Autonomous: approval rate",
        description="The share of decisions that must be approvals, such as 0.9 or 90%.",
    )
    autonomous_auto_below: Share = Field(
        Decimal("0.60"),
        title="Autonomous: run alone below",
        description="At this level, a lower score needs no review.",
    )
    hysteresis: Share = Field(
        Decimal("0.15"),
        title="Margin before asking again",
        description="Once a tool has run alone for a person, it asks again only this far "
        "above their line.",
    )
    low_cost_approvals: Count = Field(
        1,
        title="Approvals for low cost",
        description="Unedited approvals before a reversible, low-cost action runs alone.",
    )
    limited_impact_approvals: Count = Field(
        3,
        title="Approvals for limited impact",
        description="The same, in a row, for a reversible action with limited impact.",
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for measure in ("runs", "rate", "auto_below"):
            if getattr(self, f"standard_{measure}") > getattr(self, f"autonomous_{measure}"):
                raise ValueError(
                    f"The levels are crossed: standard_{measure} is above autonomous_{measure}."
                )
        return self


class ReviewSettings(Frozen):
    remind_after: Period = Field(
        timedelta(hours=4),
        description="When a waiting review gets a reminder, such as 30m, 4h or 2d.",
    )
    escalate_after: Period = Field(
        timedelta(hours=12), description="When a waiting review is flagged as late."
    )
    escalate_to: Name | None = Field(
        None, description="The group that can then decide it too. Empty, it is only flagged."
    )
    expire_after: Period = Field(
        timedelta(hours=24),
        description="When an undecided action is refused, and an unused approval lapses.",
    )
    claim_for: Period = Field(
        timedelta(minutes=30),
        title="Claims last",
        description="How long a claim on a review lasts.",
    )


def _model_name(written: object) -> object:
    """`OpenAI: gpt-4.1` is `openai:gpt-4.1`. A model's own name may depend on its case."""
    if not isinstance(written, str):
        return written
    provider, colon, model = written.partition(":")
    return (f"{provider.strip().lower()}:{model.strip()}" if colon else written.strip()) or None


class SecondOpinionSettings(Frozen):
    model: Annotated[Name | None, BeforeValidator(_model_name)] = Field(
        None,
        title="Model for the second opinion",
        description="A provider and a model, such as openai:gpt-4.1. "
        "Left empty, nothing is sent anywhere.",
    )
    timeout: Period = Field(
        timedelta(seconds=30),
        title="Time for an opinion",
        description="How long the model has to answer, such as 30s.",
    )
    daily_limit: int = Field(
        2_000,
        ge=0,
        le=1_000_000,
        title="Opinions a day",
        description="The most requests in a day, by UTC. Past it, people review as usual.",
    )
    blind_rate: Share = Field(
        Decimal("0.1"),
        title="Share of blind reviews",
        description="These hide the opinion until they are decided, such as 0.1 or 10%. "
        "Only they show how accurate it is.",
    )
    miss_at_most: Share = Field(
        Decimal("0.05"),
        gt=0,
        le=0.5,
        description="The share of wrong actions that an exemption may let run. Calibration advises "
        "a threshold for it, and an exemption that misses more suspends itself.",
    )

    @field_validator("timeout")
    @classmethod
    def _is_short(cls, timeout: timedelta) -> timedelta:
        if timeout > LONGEST_TIMEOUT:
            raise ValueError("An action waits for this, so it can be 10 minutes at most.")
        return timeout
