"""Tools, rules and agents, edited as rows."""

from urllib.parse import quote

import pytest

from approvals.core import catalog, publishing
from approvals.core.drafts import current_draft
from approvals.policy.facts import Declaration
from approvals.policy.policy_file import load_policy
from tests.approvals.policy.lab import REFUND_RULES

ROUTINE = "policy/rules/edit/?name=routine-refund"
EXEMPTION = {"name": "small", "when": 'tool == "refund"', "effect": "exempt-auto"}
CAP = {"cap_per": "args.customer_id", "cap_total": "200", "cap_within": "30d"}


@pytest.fixture(autouse=True)
def tools(db):
    arguments = {"properties": {"amount": {}, "customer_id": {}}}
    catalog.note_tool("shop", "refund", Declaration(cost="args.amount"), arguments)
    catalog.note_tool("shop", "wire", None, None)


def published(text):
    publishing.publish(load_policy(text), "test")


def test_a_tool_without_facts_is_flagged_until_it_is_given_some(first):
    listed = first.open("policy/tools/").text
    assert "wire shop No risk facts" in listed
    assert "refund shop args.amount irreversible limited Not stated" in listed
    assert "1 unknown" in first.open("").text

    page = first.open("policy/tools/edit/?name=wire").send(
        cost="args.amount", reversibility="partial", impact="3", tags="Payment, card_data,"
    )

    assert "No risk facts" not in page.text
    assert current_draft().policy() == load_policy("""tools:
      wire: {cost: args.amount, reversibility: partial, impact: 3, tags: [payment, card_data]}""")


def test_a_name_that_agents_share_is_edited_for_one_agent(first):
    catalog.note_tool("bank", "refund", None, None)

    assert "?name=bank.refund" in first.open("policy/tools/").html


def test_saving_any_row_untouched_changes_nothing(first):
    published(f"""
tools:
  a/b c: {{cost: 0, tags: [], secret: [pin], spot_check_rate: 1, confidence: 0.000001}}
  wire: {{}}
agents:
  shop:
    requester_answers: true
    answers: {{A: {{ok: true}}, B: "7", C: 7, D: null, E: "True", F: "", G: "two\\nlines", H: "[x"}}
    breakpoint: {{approve: {{state: go}}, reject: {{}}, reason_key: why}}
  empty: {{}}
{REFUND_RULES}
  - {{name: lines, when: "true\\n&& false", then: deny}}""")

    for key in [key for key in current_draft().entries if key.startswith(("tools", "ru", "ag"))]:
        section, _, name = key.partition(".")
        page = first.open(f"policy/{section}/edit/?name={quote(name)}")
        when = {"when": page.values["when"][0].replace("\n", "\r\n")} if section == "rules" else {}
        assert "Saved to the draft" in page.send(when).text

    assert not current_draft().changes


def test_a_rule_is_added_renamed_and_removed(first):
    first.open("policy/rules/edit/").send(EXEMPTION | CAP)
    assert current_draft().policy() == load_policy("""rules:
      - {name: small, when: tool == "refund", then: auto, exempt: true,
         cap: {per: args.customer_id, total: 200, within: 30d}}""")
    first.publish()

    first.open("policy/rules/edit/?name=small").send(name="tiny")
    diff = first.open("policy/draft/").text
    assert "Rule tiny added" in diff
    assert "Rule small removed" in diff

    first.open("policy/rules/edit/?name=tiny").send(remove="", when="no longer valid (")
    assert current_draft().policy().rules == ()


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({}, "covers money (refund has a cost), so it needs a cap"),
        ({"cap_total": "200"}, "A cap needs all three"),
        ({"when": "tool = 'refund'"}, "The expression does not parse at character 6"),
        (CAP | {"effect": "full"}, "Only an exemption has a cap"),
        (CAP | {"approvals": "2"}, "can name no approvers"),
        (CAP | {"name": "large-refund"}, "already has a rule with this name"),
        (CAP | {"name": "Large-Refund"}, "Two rules are named"),
    ],
)
def test_a_bad_rule_is_explained_and_what_was_typed_stays(first, typed, message):
    published(REFUND_RULES)

    page = first.open("policy/rules/edit/").send(EXEMPTION | typed)

    assert message in page.text
    assert {name: page.values[name][0] for name in EXEMPTION | typed} == EXEMPTION | typed
    assert not current_draft().changes


def test_the_draft_shows_only_the_parts_of_a_rule_that_change_and_in_words(first):
    published(REFUND_RULES)
    first.open(ROUTINE).send(effect="exempt-quick", cap_total="1,200")

    assert (
        "Rule routine-refund Then Exempt it, so that it runs alone "
        "Cap $200.00 for each customer within 30 days "
        "Then Exempt it from a full review, so that a quick one will do "
        "Cap $1,200.00 for each customer within 30 days admin-a"
    ) in first.open("policy/draft/").text


def test_a_misspelt_argument_is_a_warning_before_publishing(first):
    first.open("policy/rules/edit/").send(name="big", when='tool == "refund" && args.amout > 9')

    assert "Rule big: refund (shop) has no argument amout." in first.open("policy/draft/").text


@pytest.mark.parametrize(
    ("theirs", "mine", "message"),
    [
        ({"cap_total": "300"}, {"cap_total": "400"}, "admin-b set “Rule routine-refund” to"),
        (
            {"cap_total": "300"},
            {"remove": ""},
            "cap: $300.00 for each customer within 30 days",
        ),
        ({"remove": ""}, {"cap_total": "400"}, "admin-b removed “Rule routine-refund”"),
    ],
)
def test_the_second_to_change_a_rule_is_told(first, second, theirs, mine, message):
    published(REFUND_RULES)
    stale = first.open(ROUTINE)
    second.open(ROUTINE).send(theirs)
    before = current_draft().entries

    told = stale.send(mine)

    assert message in told.text
    assert current_draft().entries == before
    told.send(mine)
    assert current_draft().author_of("rules.routine-refund") == "admin-a"


def test_an_agents_buttons_and_breakpoint_state_are_edited_as_rows(first):
    first.open("policy/agents/edit/?name=shop").send(
        {
            "requester_answers": "on",
            "answers-name": ["Approve", "Later", ""],
            "answers-value": ['{"approved": true}', "not now", ""],
            "approve-name": ["ok"],
            "approve-value": ["True"],
            "goes_on": "on",
            "reason_key": "why",
        }
    )

    assert current_draft().policy() == load_policy("""agents:
      shop:
        requester_answers: true
        answers: {Approve: {approved: true}, Later: not now}
        breakpoint: {approve: {ok: true}, reject: {}, reason_key: why}""")


@pytest.mark.parametrize(
    ("labels", "values", "message"),
    [
        (["Go"], ["{approved: true}"], "Go: Not valid JSON"),
        (["Go"], [""], "needs both boxes"),
        (["Go", "Go"], ["1", "2"], "Go is there twice"),
        (["x" * 151], ["1"], "at most 150 characters"),
    ],
)
def test_a_bad_answer_button_is_explained_and_kept(first, labels, values, message):
    typed = {"answers-name": labels, "answers-value": values}

    page = first.open("policy/agents/edit/?name=shop").send(typed)

    assert message in page.text
    assert page.values["answers-value"][: len(values)] == values


def test_an_expression_of_several_lines_keeps_them(desk, first):
    desk.publish('tools: {buy: {cost: "args.price // each\\n* args.count"}}')

    assert '<textarea name="cost"' in first.open("policy/tools/edit/?name=buy").html


@pytest.mark.parametrize("resumable", ["True", "False"])
def test_a_key_and_resumable_are_kept_and_leave_a_tool_unknown(first, resumable):
    first.open("policy/tools/edit/?name=wire").send(key=" args.invoice ", resumable=resumable)

    page = first.open("policy/tools/edit/?name=wire").send()

    assert "No risk facts" in page.text
    expected = f"tools: {{wire: {{key: args.invoice, resumable: {resumable}}}}}"
    assert current_draft().policy() == load_policy(expected)


def test_saving_an_agent_keeps_the_buttons_that_were_set_on_its_questions(first):
    published("agents: {shop: {node_answers: {ask: {Go: true}}}}")

    page = first.open("policy/agents/edit/?name=shop").send(policy_decides="on")

    assert "Set for 1 node" in page.text
    assert current_draft().policy() == load_policy(
        "agents: {shop: {node_answers: {ask: {Go: true}}, policy_decides: true}}"
    )


@pytest.mark.parametrize(
    ("comparison", "typed", "written"),
    [
        ("one_of", "C-1; C-2,", 'args.customer_id in ["C-1", "C-2"]'),
        ("one_of", "\"C-1\", 'C-2'", 'args.customer_id in ["C-1", "C-2"]'),
        ("is", " “C-1” ", 'args.customer_id == "C-1"'),
    ],
)
def test_a_value_in_a_built_rule_is_read_as_people_type_it(first, comparison, typed, written):
    test = {"subject": "args.customer_id", "comparison": comparison, "value": typed}

    first.open("policy/rules/edit/").send(test, name="barred", target="refund", effect="deny")

    assert written in current_draft().policy().rules[0].when
    assert "When any agent calls refund, and customer id is" in first.open("policy/draft/").text
