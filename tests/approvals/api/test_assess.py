import pytest

from approvals.accounts.users import issue_token
from approvals.core import catalog, policies, publishing
from approvals.models import Action, AuditEvent, Tool
from approvals.policy.facts import Declaration
from approvals.policy.policy_file import load_policy
from tests.support.desk import user

SAFE = {"reversibility": "reversible", "impact": "internal"}


@pytest.fixture
def assess(db, client):
    headers = {"Authorization": f"Bearer {issue_token(user('app', 'agent'), 'test')}"}
    policies.active_version()
    return lambda **body: client.post("/api/v1/assess", body, "application/json", headers=headers)


def test_facts_in_the_body_are_assessed_and_nothing_is_stored(assess):
    events = AuditEvent.objects.count()

    reply = assess(tool="search", cost=2.5, confidence=0.85, **SAFE)

    assert reply.status_code == 200
    assert reply.json() == {"score": 0.68, "tier": "quick", "reasons": ["Costs $2.50"]}
    assert (AuditEvent.objects.count(), Action.objects.count(), Tool.objects.count()) == (
        events,
        0,
        0,
    )


def test_an_unknown_tool_without_facts_gets_a_full_review(assess):
    assert assess(tool="new").json()["reasons"][0].startswith("Unknown tool")


def test_a_fact_in_the_body_replaces_only_that_declared_fact(assess):
    catalog.note_tool("shop", "search", Declaration(cost="args.price", **SAFE), None)

    assert assess(tool="search", args={"price": 0.5}).json()["score"] == 0.35
    assert assess(tool="search", args={"price": 0.5}, confidence=1).json()["score"] == 0.3


def test_the_policy_overrides_the_body(assess):
    publishing.publish(load_policy("{tools: {send: {impact: broad}}, compliance: [gdpr]}"), "test")

    assert assess(tool="send", **SAFE).json()["tier"] == "full"
    assert assess(tool="read", tags=["Personal_Data"], **SAFE).json()["tier"] == "full"


def test_a_name_that_agents_share_gets_the_strictest_tier_unless_the_agent_is_named(assess):
    catalog.note_tool("a", "send", Declaration(**SAFE), None)
    catalog.note_tool("b", "send", Declaration(), None)

    assert [assess(tool=tool).json()["tier"] for tool in ("send", "a.send")] == ["full", "auto"]


@pytest.mark.parametrize(
    ("body", "field", "cause"),
    [
        ({"confidence": 1.5}, "confidence", "Confidence must be between 0 and 1."),
        ({"cost": -1}, "cost", "A cost cannot be negative."),
        ({"cost": "NaN"}, "cost", "NaN is not a finite number."),
        ({"cost": [1]}, "cost", "'[1]' is not a number."),
        ({"impact": "huge"}, "impact", "Use internal, limited, broad"),
        ({"reversibility": "maybe"}, "reversibility", "Input should be"),
        ({"cost": "args.price"}, "cost", "Its cost could not be worked out: the call has no"),
        ({"cost": "args.n", "args": {"n": -3}}, "cost", "Its cost could not be worked out: A cost"),
        ({"cost": "size([1].map(a, a))"}, "cost", "An expression sent here cannot loop."),
        ({"costs": 1}, "costs", "Extra inputs"),
        ({"tool": "a\x00"}, "tool", "String should match"),
    ],
)
def test_a_bad_fact_is_a_422_that_names_the_field(assess, body, field, cause):
    reply = assess(**{"tool": "search"} | body)

    assert reply.status_code == 422
    assert reply.json()["errors"][field].startswith(cause)
    assert ".." not in reply.json()["detail"]


def test_it_needs_a_token(db, client):
    assert client.post("/api/v1/assess", {"tool": "a"}, "application/json").status_code == 401
