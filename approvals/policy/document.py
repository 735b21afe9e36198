"""The policy as a whole: what a policy file holds and a published version stores."""

from collections import Counter
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, JsonValue, field_validator, model_validator

from approvals.policy import expressions
from approvals.policy.facts import REPLAY_FACTS, Call, Declaration, call_variables
from approvals.policy.packs import Pack
from approvals.policy.settings import (
    AutonomySettings,
    CostBands,
    Formula,
    Levels,
    ReviewSettings,
    Thresholds,
)
from approvals.policy.vocabulary import AnyCase, Dollars, Frozen, Name, Period, Share, Tier
from approvals.values.schemas import Schema, schema_problem

MAX_RULES = 500
MAX_APPROVALS = 10

Expression = Annotated[
    str, AfterValidator(lambda source: expressions.check(source.strip(), expressions.RULE_NAMES))
]


class Cap(Frozen):
    per: Expression = Field(description="What to count by, such as args.customer_id.")
    total: Dollars = Field(description="The most that may pass for each, in dollars.")
    within: Period = Field(description="Over this rolling period, such as 30d.")


class Rule(Frozen):
    name: Name = Field(description="Shown to reviewers. A cap's total is kept under this name.")
    when: Expression = Field(
        description="A condition on tool, args, agent, on_behalf_of, tags, cost, score and "
        'learned_risk, such as: tool == "issue_refund" && args.amount > 1000'
    )
    then: Annotated[Tier, AnyCase] = Field(description="The tier that a match gets.")
    exempt: bool = Field(False, description="An exemption lowers the tier. Other rules raise it.")
    cap: Cap | None = None
    approvals: int = Field(
        1, ge=1, le=MAX_APPROVALS, description="How many different people must approve."
    )
    group: Name | None = Field(None, description="Only members of this group can decide.")
    independent: bool = Field(False, description="Whoever asked for the run cannot approve.")

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.exempt and self.then not in ("auto", "quick"):
            raise ValueError("An exemption lowers the tier, so it must be to auto or quick.")
        if self.then == "auto" and not self.exempt:
            raise ValueError("Only an exemption can let an action run alone: add exempt: true.")
        if self.cap and not self.exempt:
            raise ValueError("Only an exemption has a cap.")
        if self.then in ("auto", "deny") and (self.approvals > 1 or self.group or self.independent):
            raise ValueError("Nobody reviews what this rule matches, so it can name no approvers.")
        return self


def _valid_schema(schema: Schema) -> Schema:
    if problem := schema_problem(schema):
        raise ValueError(f"This is not a JSON Schema: {problem}")
    return schema


class ToolEntry(Declaration):
    args_schema: Annotated[dict[str, JsonValue], AfterValidator(_valid_schema)] | None = Field(
        None,
        title="Arguments schema",
        description="Only for agents that run elsewhere: a JSON Schema that an edit must fit.",
    )
    spot_check_rate: Share | None = Field(
        None,
        description="The share of all this tool's automatic calls that a person checks afterwards, "
        "such as 0.1 or 10%. Left empty, the policy's own rate applies.",
    )

    @property
    def is_only_about_replay(self) -> bool:
        """Such an entry says nothing of risk, so it must not make an unknown tool a known one."""
        given = self.model_dump(exclude_none=True).keys()
        return bool(given) and given <= set(REPLAY_FACTS)


class BreakpointVerdicts(Frozen):
    approve: dict[str, JsonValue] = Field({}, description="State to set on approval.")
    reject: dict[str, JsonValue] | None = Field(
        None, description="State to set on rejection. With it, the run goes on."
    )
    reason_key: Name | None = Field(None, description="The state key for a rejection's reason.")


class AgentEntry(Frozen):
    requester_answers: bool = Field(
        False, description="Whoever started a run can answer its questions, never its approvals."
    )
    answers: dict[Name, JsonValue] = Field(
        {}, description="Buttons for its questions: each label and the value it sends."
    )
    node_answers: dict[Name, dict[Name, JsonValue]] = Field(
        {}, description="The same for the questions of one node. These come first."
    )
    breakpoint: BreakpointVerdicts | None = None
    policy_decides: bool = Field(
        False,
        description="Gate every tool of the graph as it is, and let the policy pass the tool "
        "approvals that the graph asks for itself.",
    )


class Policy(Frozen):
    thresholds: Thresholds = Thresholds()
    cost_bands: CostBands = CostBands()
    levels: Levels = Levels()
    formula: Formula = Formula()
    autonomy: AutonomySettings = AutonomySettings()
    low_confidence_below: Share = Field(
        Decimal("0.60"),
        description="From 0 to 1. An agent less sure than this always gets a review.",
    )
    confirm_from: Dollars = Field(
        Decimal(10),
        title="Confirm twice from",
        description="Dollars. From this cost, the approver confirms the amount.",
    )
    session_spend_cap: Dollars = Field(
        Decimal(5),
        description="Dollars that one conversation may spend unreviewed, exemptions aside. "
        "An approval starts the count again.",
    )
    compliance: tuple[Annotated[Pack, AnyCase], ...] = Field(
        (),
        title="Compliance packs",
        description="Each forces a review by someone other than the requester. "
        "They are starting points, not certification.",
    )
    review: ReviewSettings = ReviewSettings()
    spot_check_rate: Share = Field(
        Decimal("0.05"),
        description="Of the actions that trust or an exemption lets through, the share that a "
        "person checks afterwards, such as 0.05 or 5%. A tool can have a rate of its own.",
    )
    agents: dict[Name, AgentEntry] = {}
    tools: dict[Name, ToolEntry] = {}
    rules: tuple[Rule, ...] = Field((), max_length=MAX_RULES)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_default(cls, given: Any) -> Any:
        """`rules:` with nothing after it is null in YAML."""
        if not isinstance(given, dict):
            return given
        return {k: v for k, v in given.items() if v is not None or k not in cls.model_fields}

    @field_validator("agents", "tools", mode="before")
    @classmethod
    def _distinct_keys(cls, given: Any) -> Any:
        """Spaces around a name are dropped, which must not merge two entries."""
        names = Counter(str(name).strip() for name in given) if isinstance(given, dict) else {}
        for name in (name for name, times in names.items() if times > 1):
            raise ValueError(f"Two entries are named {name!r}.")
        return given

    @field_validator("rules")
    @classmethod
    def _distinct_names(cls, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
        names = [rule.name.casefold() for rule in rules]
        for rule in rules:
            if names.count(rule.name.casefold()) > 1:
                raise ValueError(f"Two rules are named {rule.name!r}.")
        return rules

    def declaration_for(self, call: Call) -> Declaration | None:
        """None for a tool that neither its code nor the policy says anything about."""
        entries = map(self.tools.get, (call.tool, f"{call.agent}.{call.tool}"))
        is_described = any(entry and not entry.is_only_about_replay for entry in entries)
        return self.facts_for(call) if is_described or call.declared else None

    def facts_for(self, call: Call) -> Declaration:
        general = self.tools.get(call.tool)
        specific = self.tools.get(f"{call.agent}.{call.tool}")
        return (call.declared or Declaration()).overridden_by(general).overridden_by(specific)

    def key_of(self, call: Call) -> Any:
        """None where the tool has no key, or these arguments give it no value."""
        facts = self.facts_for(call)
        if facts.key is None:
            return None
        try:
            key = expressions.evaluate(facts.key, call_variables(call, facts.tags or ()))
        except expressions.ExpressionError:
            return None
        return None if key == "" else key

    def args_schema(self, agent: str, tool: str) -> Schema | None:
        entries = filter(None, map(self.tools.get, (f"{agent}.{tool}", tool)))
        return next((entry.args_schema for entry in entries if entry.args_schema), None)

    def secret_arguments(self, call: Call) -> set[str]:
        """The policy adds to a tool's secrets and cannot reveal one."""
        entries = (call.declared, *map(self.tools.get, (call.tool, f"{call.agent}.{call.tool}")))
        written = (name for entry in entries if entry for name in entry.secret or ())
        # A name is masked at any depth, so `args.card` and `payment.card` both mean `card`.
        return {spelled for name in written for spelled in (name, name.rpartition(".")[2])}

    @property
    def reads_learned_risk(self) -> bool:
        return any(expressions.reads(rule.when, "learned_risk") for rule in self.rules)

    def spot_check_rate_for(self, call: Call, *, was_lowered: bool) -> Decimal:
        """For a call that runs alone. `was_lowered` means by trust or an exemption."""
        for key in (f"{call.agent}.{call.tool}", call.tool):
            if (entry := self.tools.get(key)) and entry.spot_check_rate is not None:
                return entry.spot_check_rate
        return self.spot_check_rate if was_lowered else Decimal(0)

    def agent(self, name: str) -> AgentEntry:
        return self.agents.get(name) or AgentEntry()

    def to_json(self) -> dict[str, Any]:
        """Every number is written out, so a stored version outlives a change of defaults."""
        document = self.model_dump(mode="json", exclude={"agents", "tools", "rules"})
        rows = self.model_dump(
            mode="json", include={"agents", "tools", "rules"}, exclude_defaults=True
        )
        return document | {"agents": {}, "tools": {}, "rules": []} | rows
