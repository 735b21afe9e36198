"""Each snippet is run to read it, and again with each button, to see which branch is taken."""

import asyncio
import json
import runpy
import sys
from textwrap import dedent, indent
from types import SimpleNamespace

import pytest

from agents.runtime.interrupts.asking_code.reading import AskingCode, read_asking_code
from approvals.values.answers import ExpectedAnswer

TOP = """\
import functools, logging, os
APPROVE = "approve"
YES = frozenset({"y", "yes", APPROVE})
PASSWORD = os.environ.get("NO_SUCH_VARIABLE", "hunter2")
def confirm(question): return interrupt(question)
def confirm_again(question):
    answer = confirm(question)
    return answer.strip().lower()
async def confirm_later(question): return interrupt(question)
class Asker:
    def ask(self): return interrupt("?")
def use(*args, **named): return "used"
"""


class Paused(BaseException):
    pass


class Snippet:
    def __init__(self, folder, body):
        self.path = folder / "graph.py"
        start = "async def" if "await " in body else "def"
        self.path.write_text(f"{TOP}{start} node():\n{indent(dedent(body), '    ')}\n")

        def interrupt(_):
            if self.answers:
                return self.answers.pop(0)
            raise Paused(read_asking_code(sys._getframe(1)))

        names = {"interrupt": interrupt, "types": SimpleNamespace(interrupt=interrupt)}
        self.node = runpy.run_path(str(self.path), names)["node"]

    def run(self, *answers):
        self.answers = list(answers)
        try:
            result = self.node()
            return asyncio.run(result) if asyncio.iscoroutine(result) else result
        except Paused as pause:
            return pause.args[0] if not answers else pause


def branches(test, before=""):
    return f"{before}\nif {test}:\n    return 'then'\nreturn 'else'"


def after(test):
    return branches(test, "a = interrupt('?')")


YES_NO = {"Yes": (True, "then"), "No": (False, "else")}
NO_FIRST = {"Yes": (True, "else"), "No": (False, "then")}
APPROVAL = {"Approve": ("approve", "then"), "Reject": ("reject", "else")}
WORDS = {"Yes": ("yes", "then"), "No": ("no", "else")}
KEYED = {"Yes": ({"approved": True}, "then"), "No": ({"approved": False}, "else")}

# The code, and for each button in order what it sends and what the code then returns.
BUTTONS_ONLY = [
    (branches("interrupt('Cancel?')"), YES_NO),
    (branches("not interrupt('?')"), NO_FIRST),
    (branches("(types\n  .interrupt(\n'é?'))"), YES_NO),
    (branches("ask('?')", "ask = functools.partial(interrupt)"), YES_NO),
    ("return 'then' if interrupt('?') else 'else'", YES_NO),
    ("while interrupt('?'):\n    return 'then'\nreturn 'else'", YES_NO),
    (branches("bool(interrupt('?'))"), YES_NO),
    (branches("os and interrupt('?') or not os"), YES_NO),
    (branches("(a := interrupt('?'))"), YES_NO),
    (branches("[n for n in [1] if interrupt(n)]"), YES_NO),
    (branches("b", "a: bool = interrupt('?')\nb = a\nlogging.info(f'got {a}')"), YES_NO),
    (branches("ask()", "ask = lambda: interrupt('?')"), YES_NO),
    (branches("confirm('?')"), YES_NO),
    (branches("asker.ask()", "asker = Asker()"), YES_NO),
    (branches("await confirm_later('?')"), YES_NO),
    (after("a is True"), YES_NO),
    (after("a == True"), YES_NO),
    (after("a is False"), NO_FIRST),
    (after("a == 'approve'"), APPROVAL),
    (after("APPROVE == a"), APPROVAL),
    (after("a != 'reject'"), APPROVAL),
    (after("a and a.lower() == 'approve'"), APPROVAL),
    (after("(a or '').strip().lower() in ('y', 'yes')"), WORDS),
    (after("a is True or str(a).lower() in ('yes', 'y')"), WORDS),
    (after("a not in ['n', 'no']"), WORDS),
    (after("a in YES"), WORDS),
    (branches("confirm_again('?') == 'yes'"), WORDS),
    (after("a.upper() == 'Y'"), {"Yes": ("Y", "then"), "No": ("N", "else")}),
    (after("a == 'no'"), {"Yes": ("yes", "else"), "No": ("no", "then")}),
    (after("a == 'red'"), {"Red": ("red", "then"), "Not “red”": ("other", "else")}),
    (after("a == 'cancel'"), {"Cancel": ("cancel", "then"), "Not “cancel”": ("other", "else")}),
    (
        after("a in ('q', 'quit', 'exit')"),
        {"Quit or exit": ("quit", "then"), "Something else": ("other", "else")},
    ),
    (
        "match interrupt('?'):\n case 'reject' | 'no': return 0\n case 'edit': return 1\n"
        " case 'approve': return 2",
        {"Approve": ("approve", 2), "Edit": ("edit", 1), "Reject": ("reject", 0)},
    ),
    (
        "a = interrupt('?')\nif a == 1: return 'one'\nif a == 2: return 'two'\nraise ValueError",
        {"1": (1, "one"), "2": (2, "two")},
    ),
    (branches("a == 'yes'", "a = None\nwhile a not in ('yes', 'no'): a = interrupt('?')"), WORDS),
    (branches("interrupt('?')['approved']"), KEYED),
    (after("a.get('approved', True)"), KEYED),
    (after("a and a.get('approved') is True"), KEYED),
    (branches("a['approved']", "a = interrupt('?')\nuse(a.get('reason') or 'none')"), KEYED),
    (branches("a.get('approved')", "a = interrupt('?')\nif a.get('reason'): use()"), KEYED),
    ("match interrupt('?'):\n case {'approved': True}: return 'then'\nreturn 'else'", KEYED),
    (
        "return {'go': interrupt('?')['is_approved']}",
        {
            "Yes": ({"is_approved": True}, {"go": True}),
            "No": ({"is_approved": False}, {"go": False}),
        },
    ),
    (
        after("a.get('rejected')"),
        {
            "Rejected: no": ({"rejected": False}, "else"),
            "Rejected: yes": ({"rejected": True}, "then"),
        },
    ),
    (
        "a = interrupt('?')\nif a.get('action') == 'approve': return use(a.get('to', 'Ann'))",
        {"Approve": ({"action": "approve"}, "used"), "Reject": ({"action": "reject"}, None)},
    ),
]
WITH_TEXT = [
    (
        "a = interrupt('?')\nreturn {'go': 1 if a else 0, 'approved': a}",
        {"Yes": (True, {"go": 1, "approved": True}), "No": (False, {"go": 0, "approved": False})},
    ),
    ("a = interrupt('?')\nif a: return use(a)\nreturn 'else'", {"Leave empty": ("", "else")}),
    ("a = interrupt('?')\nif not a: return 0\nreturn {'answer': a}", {"Leave empty": ("", 0)}),
    ("a = interrupt('?')\nreturn 'Hi ' + a if a else 0", {"Leave empty": ("", 0)}),
    (after("a.strip()"), {"Leave empty": ("", "else")}),
    (after("str(a)"), {"Leave empty": ("", "else")}),
    ("a = interrupt('?')\nreturn use('draft' if a == 'ok' else a)", {"OK": ("ok", "used")}),
    ("a = interrupt('?')\nif a != 'reject': return use(a)", {"Reject": ("reject", None)}),
    (
        "a = interrupt('?')\nuse(decision=a)\nreturn 'then' if a == 'approve' else 'else'",
        APPROVAL,
    ),
    (
        "while True:\n a = interrupt('?')\n if a in ('red', 'green'): return {'colour': a}",
        {"Red": ("red", {"colour": "red"}), "Green": ("green", {"colour": "green"})},
    ),
]
IN_DOUBT = [
    "interrupt('?')",
    "return {'draft': interrupt('?')}",
    "return interrupt('?') or 'draft'",
    "a, b = interrupt('?')",
    "return {'go': interrupt('?')['rejected']}",
    "return {'go': interrupt('?')['disapproved']}",
    "return {'go': interrupt('?')['approved_amount']}",
    "return {'draft': interrupt('?')['edited_text']}",
    "a = interrupt('?')\nif a['type'] == 'edit': return a['args']",
    "a = interrupt('?')\nif a['action'] == 'edit': return use(a.get('text'))",
    "a = interrupt('?')\nif a['approved']: return a.get('reason').strip()",
    "a = interrupt('?')\nif a['approved']: return use(a)",
    "a = interrupt('?')\nif a: use(a.get('approved'))",
    "a = interrupt('?')\nif a == 'edit': return 1\nelif a: return 2",
    "a = interrupt('?')\nif a: return lambda: a",
    "a = interrupt('?')\nif a: return int(a)",
    "global a\na = interrupt('?')\nif a: return 1",
    "match interrupt('?'):\n case 'yes' if os: return 1",
    "match interrupt('?'):\n case 'yes': return 1\n case other: return other",
    branches("a", "a = interrupt('?')\na = a == 'yes'"),
    branches("a", "a = interrupt('?')\nfor a in [1]: pass"),
    branches("a == APPROVE", "APPROVE = 'go'\na = interrupt('?')"),
    branches("list(map(interrupt, [1]))"),
    branches("list(map(confirm, [1]))"),
    branches("[interrupt(n) for n in [1]]"),
    after("isinstance(a, dict) and a['approved']"),
    after("a.get('approved') or a.get('force')"),
    after("a.get('feedback')"),
    after("a.lower() == 'Yes'"),
    after("a == PASSWORD"),
    after("a in 'yes'"),
    after("'yes' in a"),
    after("a > 3"),
    after("a is not None"),
    after("a.approved"),
    after("a and use(a)"),
    after("a == 'no' or a.startswith('n')"),
]


@pytest.fixture
def expected_of(tmp_path):
    return lambda body: Snippet(tmp_path, body).run().expected


@pytest.mark.parametrize(
    ("body", "buttons", "takes_text"),
    [(*case, False) for case in BUTTONS_ONLY] + [(*case, True) for case in WITH_TEXT],
)
def test_each_button_takes_the_branch_that_its_label_says(tmp_path, body, buttons, takes_text):
    snippet = Snippet(tmp_path, body)
    expected = snippet.run().expected

    found = {name: (sent, snippet.run(sent)) for name, sent in expected.buttons.items()}
    assert json.dumps(found) == json.dumps(buttons)
    assert expected.takes_text == takes_text
    assert not any(map(expected.problem_with, expected.buttons.values()))
    assert ExpectedAnswer.from_json(json.loads(json.dumps(expected.to_json()))) == expected


@pytest.mark.parametrize("body", IN_DOUBT)
def test_code_that_leaves_doubt_is_shown_and_gets_no_buttons(tmp_path, body):
    code = Snippet(tmp_path, body).run()

    assert code.expected is None
    assert "interrupt" in code.lines


STORED = "approved = interrupt('?')\nif approved: use()\nreturn {'approved': approved}"
FEEDBACK = "a = interrupt('?')\nif a: use(a.strip())"
EDIT_OR_REJECT = "a = interrupt('?')\nif a != 'reject': use(a)"


@pytest.mark.parametrize(
    ("body", "noes", "others", "refused"),
    [
        (after("a"), [False], [True], ["no", "yes", 1, 0, None, "", {"approved": False}]),
        (after("a == 'approve'"), ["reject"], ["approve"], [True, False, "Approve", ["approve"]]),
        (after("a.strip().lower() in YES"), [" NO"], ["Y ", "approve"], [True, "maybe", {}]),
        (after("a in ('no', 'cancel')"), ["no", "cancel"], ["yes"], [False, "reject"]),
        (after("a == 'cancel'"), [], ["cancel", "other"], ["no"]),
        (after("a['notify']"), [], [{"notify": True}, {"notify": False}], [False]),
        (after("a['rejected']"), [{"rejected": True}], [{"rejected": False}], [{"rejected": 1}]),
        (
            after("a.get('approved')"),
            [{"approved": False, "reason": "Too much"}],
            [{"approved": True}],
            [{"approved": "no"}, {"approved": 1}, {}, False, "approved", ["approved"]],
        ),
        (
            STORED,
            [False, ""],
            [True, "Go ahead"],
            ["no", "No.", "false", "Don't send it yet", " ", {"approved": False}, {"reject": True}],
        ),
        (FEEDBACK, [], ["", "No, make it shorter"], ["no", "No thanks!", "REJECT", True, False]),
        (EDIT_OR_REJECT, ["reject"], ["No refund is due."], ["no", "Reject", False]),
        ("a = interrupt('?')\nif a != 'ok': use(a)", [], ["ok", "Shorter"], ["OK", "yes", True]),
    ],
)
def test_answers_are_sorted_as_the_code_reads_them(expected_of, body, noes, others, refused):
    expected = expected_of(body)
    answers = [*noes, *others, *refused]

    assert [answer for answer in answers if expected.problem_with(answer)] == refused
    assert [answer for answer in answers if expected.is_refusal(answer)] == noes


def test_a_typed_no_is_pointed_to_the_button(expected_of):
    assert expected_of(STORED).problem_with("no").endswith("as a yes. Choose “No” (false).")
    assert expected_of(EDIT_OR_REJECT).problem_with("no").endswith('Choose “Reject” ("reject").')


def test_two_calls_on_one_line_are_told_apart(tmp_path):
    snippet = Snippet(tmp_path, branches("interrupt('é') and interrupt('?') == 'approve'"))

    assert list(snippet.run().expected.buttons) == ["Yes", "No"]
    assert list(snippet.run(True).args[0].expected.buttons) == ["Approve", "Reject"]


@pytest.mark.parametrize("change", [("'yes'", "'nay'"), ("==", "!="), ("def node", "def ("), None])
def test_a_file_that_changed_or_went_is_not_read(tmp_path, change):
    snippet = Snippet(tmp_path, after("a == 'yes'"))
    assert snippet.run().expected

    if change:
        snippet.path.write_text(snippet.path.read_text().replace(*change))
    else:
        snippet.path.unlink()

    assert snippet.run() == AskingCode("", None)


def test_a_constant_that_changed_on_disk_is_not_offered(tmp_path):
    snippet = Snippet(tmp_path, after("a == APPROVE"))
    snippet.path.write_text(snippet.path.read_text().replace('"approve"', '"confirm"'))

    assert snippet.run().expected is None


def test_reading_runs_none_of_the_graphs_code(tmp_path, capsys):
    holder = "class Holder:\n @property\n def ask(self):\n  print('ran')\n  return interrupt"
    code = Snippet(tmp_path, branches("held.ask('?')", f"{holder}\nheld = Holder()")).run()

    assert code.expected is None
    assert capsys.readouterr().out == "ran\n"


def test_a_long_function_is_cut_to_the_call_and_its_uses(tmp_path):
    filler = "use()\n" * 60
    lines = Snippet(tmp_path, branches("a", f"{filler}a = interrupt('?')\n{filler}")).run().lines

    assert len(lines.splitlines()) <= 25
    assert {"a = interrupt('?')", "…", "if a:", "    return 'then'"} <= set(lines.splitlines())


def test_a_helper_is_shown_with_its_caller(tmp_path):
    assert Snippet(tmp_path, "if confirm('?'): use()").run().lines == (
        "def confirm(question): return interrupt(question)\n\n"
        "def node():\n    if confirm('?'): use()"
    )


def test_a_real_graph_follows_its_buttons():
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Command, interrupt

    read = []

    def watched(question):
        read.append(read_asking_code(sys._getframe(1)))
        return interrupt(question)

    def approval(state):
        is_approved = watched({"question": "Proceed?"})
        return Command(goto="proceed" if is_approved else "cancel")

    builder = StateGraph(dict).add_node(approval).add_edge(START, "approval")
    builder.add_node("proceed", lambda _: {"sent": True})
    builder.add_node("cancel", lambda _: {"sent": False})
    graph = builder.compile(InMemorySaver())
    for name, sent in (("Yes", True), ("No", False)):
        config = {"configurable": {"thread_id": name}}
        graph.invoke({}, config)
        resume = Command(resume=read[-1].expected.buttons[name])
        assert graph.invoke(resume, config) == {"sent": sent}
