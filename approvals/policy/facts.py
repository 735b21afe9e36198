"""What a tool declares about its risk, and what that comes to for one call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import ROUND_UP, Decimal, InvalidOperation
from typing import Annotated, Any, TypeVar, cast, get_args

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator, ValidationInfo

from approvals.policy.cel.checking import CALL_NAMES, check
from approvals.policy.cel.evaluation import evaluate
from approvals.policy.cel.syntax import reads
from approvals.policy.vocabulary import (
    MAX_AMOUNT,
    STORED,
    AnyCase,
    Frozen,
    Impact,
    Name,
    Reversibility,
    Tag,
    fold,
    in_site_currency,
    is_stored,
    plain_amount,
    plain_number,
    plain_share,
)
from approvals.values.money import Money, currency_code, with_conversion

T = TypeVar("T")

REPLAY_FACTS = ("key", "resumable")  # these say nothing of risk
DEFAULT_CONFIDENCE = Decimal("0.9")
_SCORED_FACTS = ("cost", "reversibility", "impact", "confidence")


def _number(value: Any) -> Decimal:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        # Never cut short: the start of a secret could no longer be found and hidden.
        text = repr(str(value)) if len(str(value)) <= 40 else "The value"
        raise ValueError(f"{text} is not a number.") from None
    if not number.is_finite():
        raise ValueError(f"{value} is not a finite number.")
    return number


def as_cost(value: Any) -> Decimal:
    cost = _number(value)
    if not 0 <= cost < MAX_AMOUNT:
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


def _expression(source: str, info: ValidationInfo) -> str:
    return source if is_stored(info) else check(source.strip(), CALL_NAMES)


def _value_or_expression(
    tidy: Callable[[Any, ValidationInfo], Any], convert: Callable[[Any], Any], *words: str
) -> PlainValidator:
    def validate(value: Any, info: ValidationInfo) -> Any:
        value = tidy(value, info)
        if not isinstance(value, str) or fold(value) in words:
            return convert(value)
        try:
            Decimal(value)
        except InvalidOperation:
            if words and value.strip().isalpha():
                raise ValueError(
                    f"Use {', '.join(words)}, a head count or an expression."
                ) from None
            return _expression(value, info)
        return convert(value)

    return PlainValidator(validate, json_schema_input_type=float | str)


def _code_or_expression(written: str, info: ValidationInfo) -> str:
    return _expression(written, info) if "args" in written else currency_code(written)


_AsWritten = PlainSerializer(
    lambda value: plain_number(value) if isinstance(value, Decimal) else value, when_used="json"
)
CostFact = Annotated[Decimal | str, _value_or_expression(in_site_currency, as_cost), _AsWritten]
CurrencyFact = Annotated[str, AfterValidator(_code_or_expression)]
ConfidenceFact = Annotated[
    Decimal | str, _value_or_expression(lambda v, _: plain_share(v), as_confidence), _AsWritten
]
ImpactFact = Annotated[
    int | str,
    _value_or_expression(lambda v, _: plain_amount(v), as_impact, *get_args(Impact)),
    _AsWritten,
]


def _reads_arguments(source: str, info: ValidationInfo) -> str:
    checked = _expression(source, info)
    if not reads(checked, "args"):
        raise ValueError("A key must read the arguments, as args.invoice does.")
    return checked


Key = Annotated[str, AfterValidator(_reads_arguments)]


class Declaration(Frozen):
    """A tool's risk facts. One left out falls back to the tool's own, then to the default."""

    cost: CostFact | None = Field(
        None, description="Per call: a number, or an expression such as args.amount."
    )
    currency: CurrencyFact | None = Field(
        None,
        description="Of the cost: a code such as EUR, or an expression such as args.currency. "
        "Otherwise it is the site's.",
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

    @staticmethod
    def from_stored(stored: Any) -> "Declaration | None":
        return None if stored is None else Declaration.model_validate(stored, context=STORED)

    def overridden_by(self, other: "Declaration | None") -> "Declaration":
        if other is None:
            return self
        given = {name: getattr(other, name) for name in Declaration.model_fields}
        return self.model_copy(update={k: v for k, v in given.items() if v is not None})

    @property
    def expressions(self) -> dict[str, str]:
        """The facts that are worked out for each call, by name."""
        written = {name: getattr(self, name) for name in ("cost", "impact", "confidence", "key")}
        if self.currency and "args" in self.currency:
            written["currency"] = self.currency
        return {
            n: f for n, f in written.items() if isinstance(f, str) and f not in get_args(Impact)
        }


@dataclass(frozen=True)
class Call:
    tool: str
    args: Mapping[str, Any]
    agent: str = ""
    on_behalf_of: str = ""
    declared: Declaration | None = None
    learned_risk: float | None = None  # None until a model has been trained
    # For an agent that runs elsewhere, whose name and arguments are only what an account says.
    is_outside: bool = False
    account: str = ""
    second_opinion: float | None = None


@dataclass(frozen=True)
class Facts:
    cost: Decimal = Decimal(0)  # in `cost_currency`, the site's. Without a rate it is 0
    reversibility: Reversibility = "irreversible"
    impact: Impact = "limited"
    confidence: Decimal = DEFAULT_CONFIDENCE
    tags: tuple[str, ...] = ()
    people: int | None = None
    amount: Decimal | None = None  # the cost in its own `currency`, which is empty if not known
    currency: str = "USD"
    rate: Decimal | None = Decimal(1)
    cost_currency: str = "USD"
    assumed: tuple[str, ...] = ()  # not stated, or not worked out, so the default stands in

    @property
    def shown_cost(self) -> str:
        converted = Money(self.cost, self.cost_currency) if self.rate else None
        return with_conversion(Money(self.amount or Decimal(0), self.currency), converted)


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
) -> tuple[Facts, dict[str, str]]:
    """A fact that cannot be worked out keeps its default, and the reason comes under its name."""
    tags = declaration.tags or ()
    unknown: dict[str, str] = {}

    def work_out(fact: str, convert: Callable[[Any], T], default: T) -> T:
        written = getattr(declaration, fact)
        try:
            if fact in declaration.expressions:
                return convert(evaluate(written, call_variables(call, tags)))
            return default if written is None else convert(written)
        except ValueError as error:
            unknown[fact] = f"Its {fact} could not be worked out: {str(error).rstrip('.')}"
            return default

    amount: Decimal | None = work_out("cost", as_cost, None)
    confidence = work_out("confidence", as_confidence, Facts.confidence)
    impact = work_out("impact", as_impact, as_impact(Facts.impact))
    people = None
    if isinstance(impact, int):
        people = impact
        impact = "internal" if people == 0 else "limited" if people <= limited_up_to else "broad"
    facts = Facts(
        reversibility=declaration.reversibility or Facts.reversibility,
        impact=impact,
        confidence=confidence,
        tags=tags,
        people=people,
        amount=amount,
        assumed=tuple(f for f in _SCORED_FACTS if getattr(declaration, f) is None or f in unknown),
    )
    return facts, unknown
