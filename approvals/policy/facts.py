"""What a tool declares about its risk, and what that comes to for one call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import ROUND_UP, Decimal, InvalidOperation
from typing import Annotated, Any, TypeVar, cast, get_args

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator

from approvals.policy import expressions
from approvals.policy.vocabulary import (
    MAX_DOLLARS,
    AnyCase,
    Frozen,
    Impact,
    Name,
    Reversibility,
    Tag,
    fold,
    plain_amount,
    plain_number,
    plain_share,
)
from approvals.values.text import one_line

T = TypeVar("T")
REPLAY_FACTS = ("key", "resumable")  # these say nothing of risk
DEFAULT_CONFIDENCE = Decimal("0.9")


class FactError(ValueError):
    def __init__(self, fact: str, cause: str) -> None:
        super().__init__(f"Its {fact} could not be worked out: {cause}")
        self.fact = fact


def _number(value: Any) -> Decimal:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        raise ValueError(f"{one_line(str(value), 40)!r} is not a number.") from None
    if not number.is_finite():
        raise ValueError(f"{value} is not a finite number.")
    return number


def as_cost(value: Any) -> Decimal:
    cost = _number(value)
    if not 0 <= cost < MAX_DOLLARS:
        raise ValueError("A cost cannot be negative." if cost < 0 else "The cost is too large.")
    # Rounding first drops float noise: 3 * 0.1 must not come out above 0.30.
    return round(cost, 12).quantize(Decimal("0.000001"), ROUND_UP)


def as_confidence(value: Any) -> Decimal:
    confidence = _number(value)
    if not 0 <= confidence <= 1:
        raise ValueError("Confidence must be between 0 and 1.")
    return round(confidence, 12)


def as_impact(value: Any) -> Impact | int:
    if fold(value) in get_args(Impact):
        return cast(Impact, fold(value))
    people = _number(value)
    if not 0 <= people < 10**12 or people != people.to_integral_value():
        raise ValueError("A head count must be a whole number, 0 or more.")
    return int(people)


def _value_or_expression(
    tidy: Callable[[Any], Any], convert: Callable[[Any], Any], *words: str
) -> PlainValidator:
    def validate(value: Any) -> Any:
        value = tidy(value)
        if not isinstance(value, str) or fold(value) in words:
            return convert(value)
        try:
            Decimal(value)
        except InvalidOperation:
            if words and value.strip().isalpha():
                raise ValueError(
                    f"Use {', '.join(words)}, a head count or an expression."
                ) from None
            return expressions.check(value.strip(), expressions.CALL_NAMES)
        return convert(value)

    return PlainValidator(validate, json_schema_input_type=float | str)


_AsWritten = PlainSerializer(
    lambda value: plain_number(value) if isinstance(value, Decimal) else value, when_used="json"
)
CostFact = Annotated[Decimal | str, _value_or_expression(plain_amount, as_cost), _AsWritten]
ConfidenceFact = Annotated[
    Decimal | str, _value_or_expression(plain_share, as_confidence), _AsWritten
]
ImpactFact = Annotated[
    int | str, _value_or_expression(plain_amount, as_impact, *get_args(Impact)), _AsWritten
]


def _reads_arguments(source: str) -> str:
    checked = expressions.check(source.strip(), expressions.CALL_NAMES)
    if not expressions.reads(checked, "args"):
        raise ValueError("A key must read the arguments, as args.invoice does.")
    return checked


Key = Annotated[str, AfterValidator(_reads_arguments)]


class Declaration(Frozen):
    """A tool's risk facts. One left out falls back to the tool's own, then to the default."""

    cost: CostFact | None = Field(
        None, description="Dollars per call: a number, or an expression such as args.amount."
    )
    reversibility: Annotated[Reversibility, AnyCase] | None = Field(
        None, description="Whether the action can be undone."
    )
    impact: ImpactFact | None = Field(
        None,
        description="Who is affected: internal, limited or broad, "
        "or a head count such as size(args.recipients).",
    )
    confidence: ConfidenceFact | None = Field(
        None, description="How sure the agent is, from 0 to 1: a number or an expression."
    )
    tags: tuple[Tag, ...] | None = Field(
        None, description="Labels that rules and compliance packs match, such as payment."
    )
    secret: tuple[Name, ...] | None = Field(None, description="Arguments to mask wherever shown.")
    key: Key | None = Field(
        None,
        description="What identifies a call whose other arguments vary when its node runs again, "
        "such as args.invoice.",
    )
    resumable: bool | None = Field(
        None, description="Whether it may start again from its top after pausing part-way."
    )

    def overridden_by(self, other: "Declaration | None") -> "Declaration":
        if other is None:
            return self
        given = {name: getattr(other, name) for name in Declaration.model_fields}
        return self.model_copy(update={k: v for k, v in given.items() if v is not None})

    @property
    def expressions(self) -> list[str]:
        written = (self.cost, self.impact, self.confidence, self.key)
        return [fact for fact in written if isinstance(fact, str) and fact not in get_args(Impact)]


@dataclass(frozen=True)
class Call:
    tool: str
    args: Mapping[str, Any]
    agent: str = ""
    on_behalf_of: str = ""
    declared: Declaration | None = None
    learned_risk: float | None = None  # None until a model has been trained


@dataclass(frozen=True)
class Facts:
    cost: Decimal = Decimal(0)
    reversibility: Reversibility = "irreversible"
    impact: Impact = "limited"
    confidence: Decimal = DEFAULT_CONFIDENCE
    tags: tuple[str, ...] = ()
    people: int | None = None


def call_variables(call: Call, tags: tuple[str, ...]) -> dict[str, Any]:
    return {
        "tool": call.tool,
        "args": call.args,
        "agent": call.agent,
        "on_behalf_of": call.on_behalf_of,
        "tags": tags,
    }


def resolve_facts(
    declaration: Declaration, call: Call, limited_up_to: int
) -> tuple[Facts, list[FactError]]:
    """A fact that cannot be worked out keeps its default and is reported."""
    tags = declaration.tags or ()
    errors: list[FactError] = []

    def work_out(fact: str, convert: Callable[[Any], T], default: T) -> T:
        written = getattr(declaration, fact)
        try:
            if written in declaration.expressions:
                return convert(expressions.evaluate(written, call_variables(call, tags)))
            return default if written is None else convert(written)
        except ValueError as error:
            errors.append(FactError(fact, str(error).rstrip(".")))
            return default

    cost = work_out("cost", as_cost, Facts.cost)
    confidence = work_out("confidence", as_confidence, Facts.confidence)
    impact = work_out("impact", as_impact, as_impact(Facts.impact))
    people = None
    if isinstance(impact, int):
        people = impact
        impact = "internal" if people == 0 else "limited" if people <= limited_up_to else "broad"
    reversibility = declaration.reversibility or Facts.reversibility
    return Facts(cost, reversibility, impact, confidence, tags, people), errors
