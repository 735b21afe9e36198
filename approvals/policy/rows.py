"""What the policy says of one rule, one tool and one agent."""

from decimal import Decimal
from typing import Annotated, Self

from pydantic import AfterValidator, Field, JsonValue, ValidationInfo, model_validator

from approvals.policy.cel.checking import RULE_NAMES, check
from approvals.policy.facts import REPLAY_FACTS, Declaration
from approvals.policy.vocabulary import (
    Amount,
    AnyCase,
    CapPeriod,
    Frozen,
    Name,
    Share,
    Tier,
    is_stored,
)
from approvals.values.schemas import Schema, schema_problem

MAX_APPROVALS = 10
LONGEST_PROCEDURE = 100_000
# An entry that has only these says nothing of risk, and leaves an unknown tool unknown.
NOT_ABOUT_RISK = {*REPLAY_FACTS, "grants"}


def _expression(source: str, info: ValidationInfo) -> str:
    return source if is_stored(info) else check(source.strip(), RULE_NAMES)


def _condition(source: str, info: ValidationInfo) -> str:
    return source if is_stored(info) else check(source.strip(), RULE_NAMES, is_condition=True)


Expression = Annotated[str, AfterValidator(_expression)]
Condition = Annotated[str, AfterValidator(_condition)]


class Cap(Frozen):
    per: Expression = Field(description="What to count by, such as args.customer_id.")
    total: Amount = Field(description="The most that may pass for each, in the site's currency.")
    within: CapPeriod = Field(description="A rolling period, such as 24 hours or 1 month.")


class GrantLimits(Frozen):
    """How far a reviewer's “Approve, and don't ask again” may reach."""

    within: CapPeriod = Field(description="The longest that a grant may last, such as 8 hours.")
    total: Amount = Field(
        Decimal(0),
        description="The most that one grant may let through, in the site's currency. "
        "Without it, only calls that have no cost.",
    )
    per: Expression | None = Field(
        None,
        description="What later calls must share with the approved one, such as args.order_id.",
    )


class Rule(Frozen):
    name: Name = Field(description="Shown to reviewers. A cap's total is kept under this name.")
    when: Condition = Field(
        description="A condition on tool, args, agent, on_behalf_of, tags, cost, score, "
        'learned_risk and second_opinion, such as: tool == "issue_refund" && args.amount > 1000'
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
        description="Only for agents that run elsewhere: a JSON Schema. A call that does not "
        "fit it gets a full review, and an edit must fit it.",
    )
    spot_check_rate: Share | None = Field(
        None,
        description="The share of all this tool's automatic calls that a person checks afterwards, "
        "such as 0.1 or 10%. Left empty, the policy's own rate applies.",
    )
    grants: GrantLimits | None = None

    @property
    def describes_risk(self) -> bool:
        given = self.model_dump(exclude_none=True).keys()
        return not given or not given <= NOT_ABOUT_RISK


class BreakpointVerdicts(Frozen):
    approve: dict[str, JsonValue] = Field({}, description="State to set on approval.")
    reject: dict[str, JsonValue] | None = Field(
        None, description="State to set on rejection. With it, the run goes on."
    )
    reason_key: Name | None = Field(None, description="The state key for a rejection's reason.")


def _as_typed(text: str) -> str:
    """Line ends and outer spaces are no change, and must not start the evidence again."""
    return "\n".join(line.rstrip() for line in text.strip("\ufeff").strip().splitlines())


class AgentEntry(Frozen):
    accounts: tuple[Name, ...] = Field(
        (),
        description="The only accounts that may start it or act under its name. "
        "They can then use no agent that does not list them.",
    )
    groups: tuple[Name, ...] = Field(
        (),
        description="Only members of these groups see its work, decide it and start it. "
        "Left empty, every reviewer does.",
    )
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
    procedure: Annotated[str, AfterValidator(_as_typed)] = Field(
        "",
        max_length=LONGEST_PROCEDURE,
        description="What the agent may and may not do, as you would write it for a new colleague. "
        "The second opinion judges by this.",
    )
