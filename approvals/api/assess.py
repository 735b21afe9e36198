from typing import Annotated, Any

from ninja import Router
from pydantic import AfterValidator, BaseModel, Field

from approvals.api.access import ApiRequest
from approvals.api.bodies import Body, replies
from approvals.core.actions.assessing import try_call
from approvals.core.errors import Invalid
from approvals.core.policies import active_policy
from approvals.core.visibility import visibility_of
from approvals.policy.cel.syntax import has_loop
from approvals.policy.facts import ConfidenceFact, CostFact, CurrencyFact, Declaration, ImpactFact
from approvals.policy.vocabulary import AnyCase, Name, Reversibility, Tag, Tier

router = Router(tags=["policy"])


def _without_loops(fact: Any) -> Any:
    # Any token can call this route, and nested loops can run for hours.
    if isinstance(fact, str) and has_loop(fact):
        raise ValueError("An expression sent here cannot loop. Send the value.")
    return fact


_Bounded = AfterValidator(_without_loops)


class AssessBody(Body):
    tool: Name = Field(description="A tool's name, or agent.tool.")
    args: dict[str, Any] | None = None
    cost: Annotated[CostFact, _Bounded] | None = None
    currency: Annotated[CurrencyFact, _Bounded] | None = Field(
        None, description="Of the cost. By default, the site's."
    )
    reversibility: Annotated[Reversibility, AnyCase] | None = None
    impact: Annotated[ImpactFact, _Bounded] | None = Field(
        None, description="internal, limited, broad or a head count."
    )
    confidence: Annotated[ConfidenceFact, _Bounded] | None = Field(None, description="0 to 1.")
    tags: list[Tag] | None = Field(None, max_length=100)

    def facts(self) -> Declaration | None:
        given = self.model_dump(exclude={"tool", "args"}, exclude_none=True)
        return Declaration.model_validate(given) if given else None


class AssessReply(BaseModel):
    score: float
    tier: Tier
    reasons: list[str]


@router.post("/assess", response=replies(200, AssessReply, 413))
def assess(request: ApiRequest, body: AssessBody) -> AssessReply:
    """What the policy in force makes of a call, with no earned trust and no cap used.

    Nothing is stored. A fact in the body stands in for the one that the tool declares, and the
    policy's `tools` section overrides both.
    """
    policy = active_policy()
    knows_of = visibility_of(request.auth, policy).knows_of
    found = try_call(policy, body.tool, body.args or {}, facts=body.facts(), knows_of=knows_of)
    if found.unknown_facts:
        raise Invalid({fact: f"{cause}." for fact, cause in found.unknown_facts.items()})
    return AssessReply(score=float(found.score), tier=found.tier, reasons=list(found.reasons))
