"""No edit, second exemption, letter case or JSON type passes what the plain call would not."""

from collections import defaultdict
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.policy import evaluator
from approvals.policy.assessment import Context
from approvals.policy.demands import after_edit
from approvals.policy.document import Policy
from approvals.policy.facts import Call, Declaration
from approvals.policy.vocabulary import rank

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)

SAFE = Declaration(reversibility="reversible", impact="internal")
PAYING = Declaration(cost="args.amount")
TESTS = [
    'args.to == "ceo@corp.com"',
    'args.to in ["ceo@corp.com", "cfo@corp.com"]',
    'args.to.endsWith("@corp.com")',
    'args.to.startsWith("ceo")',
    'args.to.contains("corp")',
    'args.to.matches("^c.o@")',
    'on_behalf_of == "ana"',
    'agent == "billing"',
    "args.force",
    "args.force == true",
    "args.account == 123",
    "args.account in [123, 456]",
    "args.account > 100",
]
tests = st.sampled_from([*TESTS, *(f"!({test})" for test in TESTS)])
conditions = st.builds(
    str.join, st.sampled_from([" && ", " || "]), st.lists(tests, min_size=1, max_size=2)
)
holds = st.builds(
    lambda when, then: {"when": when, "then": then},
    conditions,
    st.sampled_from(["quick", "full", "deny"]),
)
plain_args = st.fixed_dictionaries(
    {
        "to": st.sampled_from(["ceo@corp.com", "bob@else.org"]),
        "force": st.booleans(),
        "account": st.sampled_from([7, 123]),
    }
)
respellings = st.sampled_from([str.upper, str.title, " {} ".format, str])
retypings = st.sampled_from(
    [
        str,
        lambda _: None,
        lambda v: str(v).lower(),
        lambda v: [v],
        lambda v: {"value": v},
        lambda v: v,
    ]
)


def policy_of(rules, **more):
    return Policy.model_validate(
        {"rules": [{"name": f"r{n}"} | r for n, r in enumerate(rules)]} | more
    )


def assert_still_held(policy, plain, other):
    before, after = (evaluator.assess(policy, call).tier for call in (plain, other))
    # Where it is not sure that a deny rule matches, a person decides.
    assert rank(after) >= min(rank(before), rank("full"))


def with_exemption(rules, when):
    """The calls then wait unless it applies."""
    if when is None:
        return policy_of(rules), SAFE
    return policy_of([*rules, {"when": when, "then": "auto", "exempt": True}]), Declaration()


@seeded
@given(st.lists(holds, max_size=2), st.none() | conditions, plain_args, respellings)
def test_no_change_of_letter_case_lets_a_held_call_through(rules, exempt_when, args, respell):
    policy, declared = with_exemption(rules, exempt_when)
    plain = Call("send", args, "billing", "ana", declared)
    other = args | {"to": respell(args["to"])}

    assert_still_held(
        policy, plain, Call("send", other, respell("billing"), respell("ana"), declared)
    )


@seeded
@given(st.lists(holds, max_size=2), st.none() | conditions, plain_args, st.data())
def test_no_change_of_json_type_lets_a_held_call_through(rules, exempt_when, args, data):
    policy, declared = with_exemption(rules, exempt_when)
    other = {name: data.draw(retypings)(value) for name, value in args.items()}
    other["force"] = data.draw(st.sampled_from([other["force"], int(args["force"])]))

    assert_still_held(policy, *(Call("send", a, "billing", "ana", declared) for a in (args, other)))


amounts = st.sampled_from([5, 45, 100, 150, 950, 1450])
exemptions = st.builds(
    lambda limit, total: {
        "when": f"args.amount <= {limit}",
        "then": "auto",
        "exempt": True,
        "cap": {"per": "args.customer", "total": total, "within": "30d"},
    },
    amounts,
    st.sampled_from([100, 200, 300]),
)
quorums = st.builds(
    lambda above, count, group, independent: {
        "when": f"args.amount > {above}",
        "then": "full",
        "approvals": count,
        "group": group,
        "independent": independent,
    },
    amounts,
    st.integers(1, 3),
    st.sampled_from([None, "finance", "legal"]),
    st.booleans(),
)


def refund(amount, customer="C-1"):
    return Call("refund", {"amount": amount, "customer": customer}, declared=PAYING)


@seeded
@given(st.lists(exemptions | quorums, max_size=4), st.lists(amounts, min_size=2, max_size=4))
def test_no_chain_of_edits_lowers_what_a_review_requires(rules, versions):
    policy = policy_of(rules)
    first = now = evaluator.assess(policy, refund(versions[0])).reviewed("Held")

    for amount in versions[1:]:
        alone = evaluator.assess(policy, refund(amount))
        now = after_edit(alone, now)

        for other in (first, alone):
            needed = {demand.group: demand.count for demand in now.approvers}
            assert rank(now.tier) >= rank(other.tier)
            assert all(needed[demand.group] >= demand.count for demand in other.approvers)
            assert now.independent >= other.independent
            assert now.confirm >= other.confirm


@seeded
@given(st.lists(exemptions, min_size=2, max_size=3), st.data())
def test_exemptions_never_add_their_caps_together(rules, data):
    """Of the calls that all of them match, no more runs alone than the largest cap allows."""
    policy = policy_of(rules, session_spend_cap=0)
    least = min(int(rule["when"].split()[-1]) for rule in rules)
    calls = st.tuples(amounts.filter(lambda amount: amount <= least) | st.just(5), respellings)
    spent, alone = defaultdict(Decimal), 0

    for amount, respell in data.draw(st.lists(calls, min_size=6, max_size=12)):
        found = evaluator.assess(policy, refund(amount, respell("c-1")), Context(cap_spend=spent))
        alone += amount * (found.tier == "auto")
        for key in found.cap_keys:
            spent[key] += amount

    assert alone <= max(rule["cap"]["total"] for rule in rules)
