"""What the evaluator is told about the past, and what it concludes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal

from pydantic import TypeAdapter

from approvals.policy.facts import Facts
from approvals.policy.vocabulary import Autonomy, Tier
from approvals.values.text import counted

# What settled the tier.
Basis = Literal["score", "trust", "pattern", "exemption", "grant", "floor"]
REFUSED_BEFORE = "A call like this was stopped earlier in its session"


@dataclass(frozen=True)
class OpenGrant:
    """A reviewer's grant that covers this call, and what is left of its amount."""

    id: int
    given_by: str
    left: Decimal


@dataclass(frozen=True)
class Context:
    autonomy: Autonomy | None = None  # None when the run is on nobody's behalf
    has_run_alone: bool = False
    clean_approvals: int = 0  # in a row, for this person and tool
    has_approved_numbers: bool = True  # none in the call is beyond those approved for them
    # Spend is None where it was in an earlier site currency, which now has no rate.
    session_spend: Decimal | None = Decimal(0)
    cap_spend: Mapping[str, Decimal | None] = field(default_factory=dict)
    grant: OpenGrant | None = None
    tool_changed: bool = False  # on its MCP server, since an admin last saw it
    suspended: tuple[str, ...] = ()  # the names of exemptions, in lower case


@dataclass(frozen=True)
class CriterionLevels:
    cost: Decimal
    reversibility: Decimal
    impact: Decimal
    doubt: Decimal


@dataclass(frozen=True)
class Approvers:
    count: int
    group: str | None = None

    def __str__(self) -> str:
        return counted(self.count, "approver") + (f" from {self.group}" if self.group else "")


@dataclass(frozen=True)
class Assessment:
    tier: Tier
    score: Decimal
    reasons: tuple[str, ...]
    basis: Basis
    facts: Facts
    levels: CriterionLevels
    context: Context
    rules: tuple[str, ...] = ()
    approvers: tuple[Approvers, ...] = ()
    independent: bool = False
    confirm: bool = False
    wants_guidance: bool = False
    floored: bool = False  # a floor applied, whether or not it raised the tier
    cap_keys: tuple[str, ...] = ()  # the caps that its cost counts against
    unknown_facts: Mapping[str, str] = field(default_factory=dict)
    needs_opinion: tuple[str, ...] = ()  # the rules that only a second opinion could settle

    @property
    def is_held(self) -> bool:
        return self.tier in ("quick", "full")

    @property
    def is_harmless(self) -> bool:
        """Then it does not matter if it repeats a call that was made before."""
        facts, by_score = self.facts, (self.tier, self.basis) == ("auto", "score")
        return by_score and (facts.reversibility, facts.impact) == ("reversible", "internal")

    def reviewed(self, reason: str) -> "Assessment":
        """The same for an action that a person looks at, whatever the policy makes of it."""
        if self.tier != "auto":
            return self
        return replace(
            self, tier="quick", basis="floor", reasons=(reason, *self.reasons), cap_keys=()
        )

    def to_json(self) -> Any:
        return _ADAPTER.dump_python(self, mode="json")

    @staticmethod
    def from_json(stored: Any) -> "Assessment":
        return _ADAPTER.validate_python(stored)


_ADAPTER = TypeAdapter(Assessment)
