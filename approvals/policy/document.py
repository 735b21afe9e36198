"""The policy as a whole: what a policy file holds and a published version stores."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from hashlib import sha256
from typing import Annotated, Any

from pydantic import (
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from approvals.policy.cel.evaluation import Doubt, evaluate
from approvals.policy.cel.syntax import ExpressionError, reads
from approvals.policy.compliance_packs import Pack
from approvals.policy.facts import Call, Declaration, call_variables
from approvals.policy.rows import AgentEntry, GrantLimits, Rule, ToolEntry
from approvals.policy.settings import (
    AutonomySettings,
    CostBands,
    Formula,
    Levels,
    ReviewSettings,
    SecondOpinionSettings,
    Thresholds,
)
from approvals.policy.vocabulary import (
    Amount,
    AnyCase,
    Currency,
    Frozen,
    Name,
    Rate,
    Share,
    fold,
    is_stored,
)
from approvals.values.money import Money
from approvals.values.schemas import Schema

MAX_RULES = 500
# Raise it when the second opinion's instructions change: its numbers then mean other things.
INSTRUCTIONS_EDITION = 1


class Policy(Frozen):
    currency: Currency = Field(
        "USD",
        title="The site's currency",
        description="Of thresholds, caps, and costs that name none. A code, such as USD or EUR.",
    )
    rates: dict[Currency, Rate] = Field(
        {},
        title="Exchange rates",
        description="What one unit of each is worth in the site's currency. "
        "A cost in any other currency gets a full review.",
    )
    thresholds: Thresholds = Thresholds()
    cost_bands: CostBands = CostBands()
    levels: Levels = Levels()
    formula: Formula = Formula()
    autonomy: AutonomySettings = AutonomySettings()
    low_confidence_below: Share = Field(
        Decimal("0.60"),
        description="From 0 to 1. An agent less sure than this always gets a review.",
    )
    confirm_from: Amount = Field(
        Decimal(10),
        title="Confirm twice from",
        description="From this cost, the approver confirms the amount.",
    )
    session_spend_cap: Amount = Field(
        Decimal(5),
        description="What one conversation may spend unreviewed, exemptions aside. "
        "An approval starts the count again.",
    )
    compliance: tuple[Annotated[Pack, AnyCase], ...] = Field(
        (),
        title="Compliance packs",
        description="Each forces a review by someone other than the requester. "
        "They are starting points, not certification.",
    )
    second_admin: bool = Field(
        False,
        title="A second admin must agree to publish",
        description="That goes for rollbacks and imports too, and for turning this off. "
        "The kill switch never waits.",
    )
    review: ReviewSettings = ReviewSettings()
    spot_check_rate: Share = Field(
        Decimal("0.05"),
        description="Of the actions that trust, an exemption or a grant lets through, the share "
        "that a person checks afterwards, such as 0.05 or 5%. A tool can have its own.",
    )
    second_opinion: SecondOpinionSettings = SecondOpinionSettings()
    agents: dict[Name, AgentEntry] = {}
    tools: dict[Name, ToolEntry] = {}
    rules: tuple[Rule, ...] = Field((), max_length=MAX_RULES)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_default(cls, given: Any) -> Any:
        """`rules:` with nothing after it is null in YAML."""
        if not isinstance(given, dict):
            return given
        may_be_empty = cls.model_fields.keys() - {"second_admin"}  # whoever names that wants it
        return {k: v for k, v in given.items() if v is not None or k not in may_be_empty}

    @field_validator("agents", "tools", "rates", mode="before")
    @classmethod
    def _distinct_keys(cls, given: Any, info: ValidationInfo) -> Any:
        """Spaces around a name are dropped, and so is the case of an agent's or a currency's."""

        def plain(name: str) -> str:
            agent, _, tool = name.strip().rpartition(".")
            return f"{fold(agent)}.{tool}".lstrip(".") if info.field_name == "tools" else fold(name)

        if isinstance(given, dict) and not is_stored(info):
            for name, times in Counter(plain(str(name)) for name in given).items():
                if times > 1:
                    raise ValueError(f"Two entries are named {name!r}.")
        return given

    @field_validator("rates")
    @classmethod
    def _own_rate_is_one(cls, rates: dict[str, Decimal], info: ValidationInfo) -> Any:
        if rates.get(site := info.data.get("currency", ""), 1) != 1:
            raise ValueError(f"{site} is the site's currency, so give the others' rates in {site}.")
        return rates

    @field_validator("rules")
    @classmethod
    def _distinct_names(cls, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
        names = [rule.name.casefold() for rule in rules]
        for rule in rules:
            if names.count(rule.name.casefold()) > 1:
                raise ValueError(f"Two rules are named {rule.name!r}.")
        return rules

    def money(self, amount: Decimal) -> Money:
        return Money(amount, self.currency)

    def rate_of(self, currency: str) -> Decimal | None:
        return Decimal(1) if currency == self.currency else self.rates.get(currency)

    def total_of(self, amounts: Mapping[str, Decimal]) -> Decimal | None:
        """Of amounts by currency. None if one of them has no rate."""
        total = Decimal(0)
        for currency, amount in amounts.items():
            if (rate := self.rate_of(currency)) is None:
                return None
            total += amount * rate
        return round(total, 6)

    def agent(self, name: str) -> AgentEntry:
        return self.agents.get(name) or self._agents_in_any_case.get(fold(name)) or AgentEntry()

    @cached_property
    def teams(self) -> dict[str, frozenset[str]]:
        """The groups of each agent that has any. All names are in lower case."""
        entries = self._agents_in_any_case.items()
        return {name: frozenset(map(fold, e.groups)) for name, e in entries if e.groups}

    def is_on_team(self, groups: Iterable[object], agent: str) -> bool:
        teams = self.teams.get(fold(agent))
        return teams is None or not teams.isdisjoint(fold(str(group)) for group in groups)

    def may_be_quoted(self, agent: str, *, to_team_of: str) -> bool:
        """Whether everyone who sees the second agent's work also sees the first's."""
        readers = self.teams.get(fold(to_team_of), [""])
        return all(self.is_on_team([group], agent) for group in readers)

    def closed_to_team_of(self, agent: str) -> list[str]:
        return [name for name in self.teams if not self.may_be_quoted(name, to_team_of=agent)]

    def why_not_as(self, agent: str, account: str) -> str | None:
        """None if the account may start this agent, or act under its name."""
        if accounts := self.agent(agent).accounts:
            is_listed = fold(account) in map(fold, accounts)
            return None if is_listed else f"The policy does not list {account} for {agent}."
        own = [n for n, entry in self.agents.items() if fold(account) in map(fold, entry.accounts)]
        if not own:
            return None
        advice = f"An admin can list it under the accounts of {agent} too."
        return f"The policy lets {account} act only as {' or '.join(own)}. {advice}"

    def vouches_for(self, call: Call) -> bool:
        """Whether the call is known to come from the agent that it names."""
        return not call.account or fold(call.account) in map(fold, self.agent(call.agent).accounts)

    def own_entry(self, agent: str, tool: str) -> ToolEntry | None:
        """The one under `agent.tool`."""
        for key in self._tools_in_any_case.get(fold(f"{agent.strip()}.{tool}"), ()):
            if key.endswith(f".{tool}"):
                return self.tools[key]
        return None

    def entries_for(self, call: Call, *, as_named: bool = False) -> list[ToolEntry]:
        """The general one, then the agent's own. `as_named` takes a caller at its word."""
        is_an_agents = fold(call.tool.rpartition(".")[0]) in self._agents_in_any_case
        entries = [None if is_an_agents and call.is_outside else self.tools.get(call.tool)]
        if as_named or self.vouches_for(call):
            entries.append(self.own_entry(call.agent, call.tool))
        return [entry for entry in entries if entry is not None]

    def declaration_for(self, call: Call) -> Declaration | None:
        """None for a tool that neither its code nor the policy says anything about."""
        is_described = call.declared or any(e.describes_risk for e in self.entries_for(call))
        return self.facts_for(call) if is_described else None

    def facts_for(self, call: Call) -> Declaration:
        facts = call.declared or Declaration()
        for entry in self.entries_for(call):
            facts = facts.overridden_by(entry)
        return facts

    def key_of(self, call: Call) -> Any:
        """None where the tool has no key, or these arguments give it no value."""
        facts = self.facts_for(call)
        with suppress(ExpressionError):
            key = facts.key and evaluate(
                facts.key, call_variables(call, facts.tags or ()), Doubt.NONE
            )
            return None if key == "" else str(key) if isinstance(key, Decimal) else key
        return None

    def args_schema(self, call: Call, *, as_named: bool = True) -> Schema | None:
        entries = reversed(self.entries_for(call, as_named=as_named))
        return next((entry.args_schema for entry in entries if entry.args_schema), None)

    def grant_limits(self, call: Call) -> GrantLimits | None:
        return next((e.grants for e in reversed(self.entries_for(call)) if e.grants), None)

    def secret_arguments(self, call: Call) -> set[str]:
        """The policy adds to a tool's secrets and cannot reveal one."""
        entries = (call.declared, *self.entries_for(call, as_named=True))
        written = (name for entry in entries if entry for name in entry.secret or ())
        # A name is masked at any depth, so `args.card` and `payment.card` both mean `card`.
        return {spelled for name in written for spelled in (name, name.rpartition(".")[2])}

    @cached_property
    def reads_learned_risk(self) -> bool:
        return any(reads(rule.when, "learned_risk") for rule in self.rules)

    @cached_property
    def opinion_rules(self) -> tuple[Rule, ...]:
        return tuple(rule for rule in self.rules if reads(rule.when, "second_opinion"))

    @cached_property
    def passing_on_opinion(self) -> tuple[str, ...]:
        """The exemptions that can let an action run alone on it, by their names in lower case."""
        return tuple(rule.name.casefold() for rule in self.opinion_rules if rule.then == "auto")

    def reader_for(self, agent: str) -> str:
        """Stands for the model and the agent's procedure: opinions compare only under the same."""
        return self._readers.get(self.agent(agent).procedure, "")

    @cached_property
    def _readers(self) -> dict[str, str]:
        """By procedure. A backtest asks for every line, and a procedure is pages long."""
        model = self.second_opinion.model
        procedures = {"", *(entry.procedure for entry in self.agents.values())} if model else ()
        return {
            text: sha256(ascii((INSTRUCTIONS_EDITION, model, text)).encode()).hexdigest()[:32]
            for text in procedures
        }

    def spot_check_rate_for(self, call: Call, *, was_lowered: bool) -> Decimal:
        """For a call that runs alone. `was_lowered` means by trust, an exemption or a grant."""
        for entry in reversed(self.entries_for(call)):
            if entry.spot_check_rate is not None:
                return entry.spot_check_rate
        return self.spot_check_rate if was_lowered else Decimal(0)

    @cached_property
    def _agents_in_any_case(self) -> dict[str, AgentEntry]:
        return {fold(name): entry for name, entry in self.agents.items()}

    @cached_property
    def _tools_in_any_case(self) -> dict[str, list[str]]:
        keys = defaultdict(list)
        for key in self.tools:
            keys[fold(key)].append(key)
        return keys

    def to_json(self) -> dict[str, Any]:
        """Every number is written out, so a stored version outlives a change of defaults."""
        document = self.model_dump(mode="json", exclude={"agents", "tools", "rules"})
        rows = self.model_dump(
            mode="json", include={"agents", "tools", "rules"}, exclude_defaults=True
        )
        return document | {"agents": {}, "tools": {}, "rules": []} | rows
