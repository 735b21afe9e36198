import re
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from approvals.policy.document import Policy
from approvals.policy.evaluator import assess
from approvals.policy.facts import Call, Declaration
from approvals.policy.policy_file import dump_policy, load_policy
from approvals.policy.validation import InvalidPolicy, KnownTool
from approvals.policy.vocabulary import STORED
from approvals.policy.warnings import find_warnings
from approvals.policy.warnings.site import EVERYONE, Site

MANUAL = (Path(__file__).parents[3] / "docs" / "policy.md").read_text(encoding="utf-8")
REFUND = {
    "amount": {"type": "number"},
    "customer_id": {"type": "string"},
    "reason": {"type": "string", "enum": ["late", "defective"]},
}
TOOLS = [
    KnownTool("refund", "shop", Declaration(cost="args.amount"), {"properties": REFUND}),
    KnownTool("note", "shop", Declaration(), {"properties": {"text": {}, "tool": {}}}),
]
SITE = Site(TOOLS, {EVERYONE: 2, "finance": 1}, accounts=["app"])


def capped(within, name="r", when='tool == "refund"', total=300):
    cap = f"{{per: args.customer_id, total: {total}, within: {within}}}"
    return f"\n  - {{name: {name}, when: '{when}', then: auto, exempt: true, cap: {cap}}}"


def rule(when, more="then: full"):
    return f"rules:\n  - {{name: r, when: '{when}', {more}}}"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\ntreshold: {}", "line 2, treshold: Unknown key. Did you mean thresholds?"),
        (rule("true", "then: full, approve: 2"), "Unknown key. Did you mean approvals?"),
        ("compliance:\n- gdpr\n- hipaa", "line 3, compliance[1]: 'hipaa' is not known."),
        ("thresholds: {auto_below: 0.8}", "line 1, thresholds: The thresholds are crossed"),
        ("thresholds: {auto_below: 30}", "thresholds.auto_below: Must be 1 or less, not 30."),
        ("session_spend_cap: 5,50", "'5,50' is not a number"),
        ("session_spend_cap: .nan", "session_spend_cap: Input should be a finite number"),
        ("review: {expire_after: 24}", "review.expire_after: Write a number and a unit"),
        ("review: {expire_after: 1 moon}", "Write a number and a unit"),
        ("review: {expire_after: 1M}", "Write 1 minute or 1 month."),
        ("rules:" + capped("1m"), "rules[0].cap.within: “m” is ambiguous"),
        ("rules:" + capped("30 m"), "Write 30 minutes or 30 months."),
        ("rules:" + capped("1d", total="€300"), "Write the amount in USD"),
        ("currency: dollars", "is not a currency code"),
        ("rates: {EUR: 0}", "rates.EUR"),
        ("rates: {USD: 2}", "USD is the site's currency"),
        ("rates: {EUR: 1, eur: 2}", "Two entries are named 'eur'"),
        ("agents: {billing: {}, ' Billing': {}}", "Two entries are named 'billing'"),
        (rule('tool == "a" || "b"'), "rules[0].when"),
        (rule('args.to.matches("(")'), "not a valid regular expression"),
        (rule('timestamp(args.at) + duration("30d") > timestamp(args.by)'), '"720h" for 30 days'),
        (rule('tool == "refund" && args.amount <= "150"'), "Write it without quotes."),
        (rule('cost <= "150"'), "cannot be compared"),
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
        ("second_admin:", "second_admin: This is empty."),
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
        (
            rule('tool == "refund" && args.amout > 5'),
            "refund (shop) has no argument amout. Did you mean amount?",
        ),
        (rule("args.amount > 5"), "note (shop) has no argument amount."),
        ("tools: {note: {cost: args.price}}", "note (shop) has no argument price."),
        (rule('tool == "Refunds"'), "No agent has a tool Refunds. Did you mean refund?"),
        (rule('tool in ["note", "Refund"]'), "No agent has a tool Refund. Did you mean refund?"),
        (rule('tool == "shop.refund"'), "No agent has a tool shop.refund. Did you mean refund?"),
        (rule('agent == "Shop"'), None),
        (rule('agent == "shops"'), "There is no agent shops. Did you mean shop?"),
        (rule('tool == "email"'), "No agent has a tool email."),
        ("agents: {shop: {accounts: [App, ap]}}", "There is no account ap."),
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
    found = find_warnings(load_policy(source, TOOLS), SITE)

    assert [problem.cause for problem in found] == ([warning] if warning else [])


@pytest.mark.parametrize(
    ("source", "place", "words"),
    [
        (rule('tool == "refund" && args.reason == "lost"'), "rules[0].when", "late"),
        (rule('tool == "refund" && args.reason in ["late", "lost"]'), "rules[0].when", "lost"),
        (rule('tool == "refund" && args.customer_id == 7'), "rules[0].when", "cannot be compared"),
        (rule("cost > 100 && cost < 50"), "rules[0].when", "No value of cost"),
        (rule("has(args.amout) && args.amout > 5"), "rules[0].when", "has no argument amout"),
        ("thresholds: {auto_below: 0.1}", "thresholds.auto_below", "below the trust lines"),
        ("rules:" + capped("1d") + capped("1d", "s"), "rules[1].cap", "It overlaps “r”"),
        ("currency: EUR", "currency", "Nothing is converted"),
    ],
)
def test_what_cannot_work_as_written_is_flagged_at_its_field(source, place, words):
    found = str(find_warnings(load_policy(source, TOOLS), SITE)[0])

    assert found.startswith(f"{place}: ")
    assert words in found


def test_caps_for_calls_that_exclude_each_other_do_not_overlap():
    late, defective = (f'tool == "refund" && args.reason == "{r}"' for r in ("late", "defective"))
    source = "rules:" + capped("1d", "a", late) + capped("1d", "b", defective)

    assert find_warnings(load_policy(source, TOOLS), SITE) == []


@pytest.mark.parametrize(("typed", "days"), [("1 month", 30), ("2 Weeks", 14), ("1 year", 365)])
def test_a_cap_can_last_weeks_and_months(typed, days):
    assert load_policy("rules:" + capped(typed)).rules[0].cap.within == timedelta(days)


def test_a_stored_cap_in_minutes_keeps_its_meaning_and_can_be_published_again():
    cap = {"per": "tool", "total": 5, "within": "30m"}
    rules = [{"name": "r", "when": "true", "then": "auto", "exempt": True, "cap": cap}]

    stored = Policy.model_validate({"rules": rules}, context=STORED)

    assert stored.rules[0].cap.within == timedelta(minutes=30)
    assert load_policy(dump_policy(stored)) == stored


def test_tags_that_replace_a_tools_own_are_warned_about():
    tools = [KnownTool("export", "shop", Declaration(tags=("personal_data", "bulk")))]

    (found,) = find_warnings(load_policy("tools: {export: {tags: [bulk]}}"), Site(tools))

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
