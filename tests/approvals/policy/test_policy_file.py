import re
from decimal import Decimal
from pathlib import Path

import pytest

from approvals.policy.document import Policy
from approvals.policy.evaluator import assess
from approvals.policy.facts import Call, Declaration
from approvals.policy.policy_file import load_policy
from approvals.policy.validation import InvalidPolicy, KnownTool
from approvals.policy.warnings import EVERYONE, find_warnings

MANUAL = (Path(__file__).parents[3] / "docs" / "policy.md").read_text(encoding="utf-8")
TOOLS = [
    KnownTool("refund", "shop", Declaration(cost="args.amount"), ["amount", "customer_id"]),
    KnownTool("note", "shop", Declaration(), ["text"]),
]


def rule(when, more="then: full"):
    return f"rules:\n  - {{name: r, when: '{when}', {more}}}"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\ntreshold: {}", "line 2, treshold: Unknown key. Did you mean thresholds?"),
        ("compliance:\n- gdpr\n- hipaa", "line 3, compliance[1]: 'hipaa' is not known."),
        ("thresholds: {auto_below: 0.8}", "line 1, thresholds: The thresholds are crossed"),
        ("thresholds: {auto_below: 30}", "thresholds.auto_below: Must be 1 or less, not 30."),
        ("session_spend_cap: 5,50", "'5,50' is not a number"),
        ("session_spend_cap: .nan", "session_spend_cap: Input should be a finite number"),
        ("review: {expire_after: 24}", "review.expire_after: Write a number and a unit"),
        ("review: {expire_after: 1 month}", "Write a number and a unit"),
        ("review: {expire_after: 1M}", "M could mean minutes or months"),
        ("rules:\n- name: a\n  when: ! args.safe", "line 3: Put quotes around a value that starts"),
        ("rules:\n- name: a\n  when: !args.safe", "line 3: Put quotes around a value that starts"),
        ("tools:\n  pay: {}\n  'pay ': {}", "Two entries are named 'pay'"),
        ("session_spend_cap: 5%", "'5%' is not a number"),
        ("session_spend_cap: 0,500", "'0,500' is not a number"),
        ("spot_check_rate: 120%", "Must be 1 or less"),
        (rule("cost > 1,200"), "Write numbers like 1200.50, without a comma."),
        (rule("learned_risk > 5%"), "Write a share as a number from 0 to 1"),
        (rule("cost >"), "line 2, rules[0].when: The expression does not parse"),
        (rule("true", "then: auto"), "Only an exemption can let an action run alone"),
        (rule("true", "then: deny, approvals: 2"), "can name no approvers"),
        (rule("true") + "\n  - {name: R, when: 'true', then: deny}", "Two rules are named"),
        (rule('tool == "refund"', "then: auto, exempt: true"), "line 2, rules[0].cap: The exem"),
        (rule("score < 1", "then: quick, exempt: true"), "(refund has a cost), so it needs a cap"),
        (rule('tool == "new" && args.amount < 5', "then: auto, exempt: true"), "needs a cap"),
        ("tools: {note: {impact: huge}}", "Use internal, limited, broad"),
        ("tools: {note: {cost: -1}}", "tools.note.cost: A cost cannot be negative."),
        ("agents: {a: {answers: {Go: .inf}}}", "agents.a.answers.Go"),
        ("rules: []\nrules: []", "line 2: The key 'rules' is already on line 1."),
        ("tools: {note: }", "tools.note: This is empty."),
        ("confirm_from: 1:30", "'1:30' is not a number"),
        ("confirm_from: !!int ten", "Not valid YAML"),
        ("rules: [", "Not valid YAML"),
        ("- 1", "Expected keys and values"),
        ("# nothing", "The file is empty"),
    ],
)
def test_a_bad_policy_is_refused_with_its_place_and_cause(source, message):
    with pytest.raises(InvalidPolicy) as raised:
        load_policy(source, TOOLS)

    assert message in str(raised.value)


def test_an_exemption_that_cannot_cover_money_needs_no_cap():
    for when in ('tool == "note"', "cost == 0"):
        assert load_policy(rule(when, "then: auto, exempt: true"), TOOLS).rules[0].cap is None


def test_an_uncapped_exemption_never_covers_a_cost_that_turns_up_later():
    policy = load_policy(rule('tool == "new"', "then: auto, exempt: true"))

    found = assess(policy, Call("new", {}, declared=Declaration(cost=20)))

    assert found.tier == "full"
    assert "has no cap" in found.reasons[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_as_people_save_and_type_it(encoding):
    typed = "session_spend_cap: $1,200.50\r\n\r\ncompliance: [' GDPR']  \r\nrules:\r\n"
    typed += "review: {expire_after: 2 D}\r\nconfirm_from: 010\r\n"
    clean = "{session_spend_cap: 1200.5, compliance: [gdpr], review: {expire_after: 48h}}"

    assert load_policy(typed.encode(encoding)) == load_policy(clean)


@pytest.mark.parametrize(
    ("place", "typed", "clean"),
    [
        ("confirm_from: {}", "1,200", 1200),
        ("tools:\n  a:\n    cost: {}", "1,200.50", 1200.5),
        ("tools:\n  a:\n    impact: {}", "2,000", 2000),
        ("tools:\n  a:\n    confidence: {}", "85%", 0.85),
        ("spot_check_rate: {}", "2.5 %", 0.025),
        ("review:\n  remind_after: {}", "2 Hours", "2h"),
        ("review:\n  claim_for: {}", "15 min", "15m"),
    ],
)
def test_amounts_shares_and_periods_are_read_as_people_write_them(place, typed, clean):
    assert load_policy(place.format(typed)) == load_policy(place.format(clean))


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        (rule('tool == "refund" && args.amout > 5'), "refund (shop) has no argument amout."),
        (rule("args.amount > 5"), "note (shop) has no argument amount."),
        ("tools: {note: {cost: args.price}}", "note (shop) has no argument price."),
        (rule('tool == "Refunds"'), "No agent has a tool Refunds. Did you mean refund?"),
        (rule('tool in ["note", "Refund"]'), "No agent has a tool Refund. Did you mean refund?"),
        (rule('tool == "shop.refund"'), "No agent has a tool shop.refund. Did you mean refund?"),
        (rule('agent == "Shop"'), "There is no agent Shop. Did you mean shop?"),
        (rule('has(args.tool) && args.tool == "Refund"'), None),
        ("tools: {shop.refnd: {}}", "No agent has a tool shop.refnd. Did you mean shop.refund?"),
        (rule("true", "then: full, group: legal"), "The group legal has no reviewers in it."),
        (
            rule(
                'tool == "note"', "then: auto, exempt: true, cap: {per: tool, total: 5, within: 1d}"
            ),
            "note has no cost, so the cap counts nothing. Give the tool one.",
        ),
        (
            rule("true", "then: full, approvals: 2, group: finance"),
            "It needs 2 approvers, and the group finance has only 1.",
        ),
        (
            rule("true", "then: full, approvals: 3"),
            "It needs 3 approvers, and the team has only 2.",
        ),
        (rule("true", "then: full, approvals: 2"), None),
        ("tools: {note: {secret: [args.text, text.pin]}}", None),
        (rule("has(args.amount) && args.amount > 5", "then: full, group: Finance"), None),
    ],
)
def test_a_likely_mistake_is_warned_about(source, warning):
    found = find_warnings(load_policy(source, TOOLS), TOOLS, {EVERYONE: 2, "finance": 1})

    assert [problem.cause for problem in found] == ([warning] if warning else [])


def test_tags_that_replace_a_tools_own_are_warned_about():
    tools = [KnownTool("export", "shop", Declaration(tags=("personal_data", "bulk")))]

    (found,) = find_warnings(load_policy("tools: {export: {tags: [bulk]}}"), tools, {})

    assert found.cause.endswith("no rule or compliance pack will see personal_data.")


def test_the_manuals_example_does_what_the_manual_says():
    policy = load_policy(re.findall(r"```yaml\n(.*?)```", MANUAL, re.S)[0])

    def refund(amount, reason="defective"):
        args = {"amount": amount, "reason": reason, "customer_id": "C-1"}
        return assess(policy, Call("issue_refund", args))

    assert [refund(40).tier, refund(40, "changed_mind").tier] == ["auto", "full"]
    assert [(who.count, who.group) for who in refund(1500).approvers] == [(2, "finance")]
    assert policy.session_spend_cap == Decimal(20)


def test_the_manual_lists_every_default():
    listed = re.findall(r"```yaml\n(.*?)```", MANUAL, re.S)[1]
    defaults = Policy().to_json()
    inner = [key for section in defaults.values() if isinstance(section, dict) for key in section]

    assert load_policy(listed) == Policy()
    assert [key for key in [*defaults, *inner] if f"{key}:" not in listed] == []
