"""The terminal decides under the same policy and permissions as the dashboard."""

import os
import pwd

import pytest

from agents.terminal.command import terminal_user
from approvals.core import kill_switch
from approvals.core.errors import Forbidden
from approvals.core.reviews.permissions import group_named
from approvals.core.runs.steps import state_at
from approvals.models import Action, Decision, Review, Run, User
from approvals.values.secrets import MASK
from tests.support.desk import user
from tests.support.model_server import saying
from tests.support.opinions import EXEMPTION, policy

CARD = "4000123412341234"
SYSTEM_USER = pwd.getpwuid(os.getuid()).pw_name


def rule(demand, when="true"):
    return f"rules: [{{name: care, when: '{when}', then: full, {demand}}}]"


def test_approving_runs_the_action_and_its_secret_is_never_shown(hitl, payment, paid):
    done = hitl("run", payment, "--interrupt-after", "prepare", typed=["c", "approve"])

    assert (done.code, paid()) == (0, [(300, CARD)])
    assert "Tool: pay" in done.text
    assert "Cost: $300.00" in done.text
    assert MASK in done.text
    assert CARD not in done.text


@pytest.mark.parametrize("flags", [["--stream"], ["--display-format", "json"]])
def test_json_output_hides_the_secret_too(hitl, payment, flags):
    done = hitl("run", payment, *flags)

    assert CARD not in done.text
    assert next(e for e in done.events if e["type"] == "review")["args"]["card"] == MASK


def test_an_edit_replaces_only_the_arguments_typed(hitl, payment, paid):
    done = hitl("run", payment, typed=["e", '{"amount": "lots"}', "e", '{"amount": 250}'])

    assert "args.amount" in done.err
    assert (done.code, paid()) == (0, [(250, CARD)])


def test_a_rejection_needs_a_reason_which_the_agent_gets(hitl, payment, paid):
    done = hitl("run", payment, typed=["r", "", "r", "Too much"])

    assert (done.code, paid()) == (1, [])
    assert "Too much" in Run.objects.get().error


def test_a_written_result_stands_in_for_the_tool(hitl, payment, paid):
    hitl("run", payment, typed=["w", "Paid by hand"])

    assert (paid(), state_at(Run.objects.get())["result"]) == ([], "Paid by hand")


def test_no_flag_state_or_piped_line_approves_an_action(hitl, payment, paid):
    flags = ["--input", '{"approved": true, "response": "approve"}', "--auto-continue", "-I"]

    started = hitl("run", payment, *flags, piped="a\nyes\n")
    resumed = hitl("resume", Run.objects.get().pk, *flags, piped="a\nyes\n")

    assert (started.code, resumed.code, paid()) == (3, 3, [])
    assert "--input was not applied" in resumed.err
    assert not Decision.objects.exists()


def test_input_goes_with_the_approval_and_cannot_change_the_call(hitl, payment, paid):
    hitl("run", payment)

    done = hitl("resume", Run.objects.get().pk, "--input", '{"amount": 9000}', typed=["a", "s"])

    assert "Earlier (approved)" in done.text

    assert (done.code, paid()) == (0, [(300, CARD)])
    assert state_at(Run.objects.get())["amount"] == 9000


def test_a_large_amount_needs_a_second_confirmation(hitl, payment, paid, desk):
    desk.publish("confirm_from: 100")

    declined = hitl("run", payment, typed=["a", "n"])
    assert (declined.code, paid()) == (3, [])
    assert "Confirm that you approve $300.00." in declined.text

    assert hitl("resume", Run.objects.get().pk, typed=["a", "y"]).code == 0


@pytest.mark.parametrize("demand", ["group: finance", "approvals: 2"])
def test_it_cannot_approve_where_a_rule_names_approvers(hitl, payment, paid, desk, demand):
    desk.publish(rule(demand))
    user(SYSTEM_USER, "admin", ["finance"])
    terminal_user().groups.add(group_named("finance"))

    done = hitl("run", payment, typed=["a", "y"])

    assert (done.code, paid()) == (3, [])
    assert "cannot be done from a terminal" in done.out
    assert not Decision.objects.exists()


def test_an_edit_into_such_a_rule_is_saved_without_a_vote(hitl, payment, paid, desk):
    desk.publish(rule("approvals: 2", when="args.amount > 400"))

    done = hitl("run", payment, typed=["e", '{"amount": 450}', "a", "y"])

    assert (done.code, paid(), Action.objects.get().args["amount"]) == (3, [], 450)
    assert [decision.verdict for decision in Decision.objects.all()] == ["edit"]


def test_a_persons_terminal_and_login_are_not_independent_of_each_other(hitl, payment, desk):
    desk.publish(rule("independent: true"))

    assert "someone else must approve" in hitl("run", payment, typed=["a", "y"]).out
    with pytest.raises(Forbidden):
        desk.decide(Review.objects.get(), by=user(SYSTEM_USER))
    assert desk.decide(Review.objects.get()).status == "completed"


def test_the_kill_switch_holds_what_the_terminal_approved(hitl, payment, paid):
    kill_switch.engage(user("admin", "admin"))

    done = hitl("run", payment, typed=["a"])

    assert (done.code, paid()) == (3, [])
    assert "kill switch" in done.out


def test_deactivating_the_account_shuts_the_terminal_out(hitl, payment):
    assert not terminal_user().has_usable_password()
    User.objects.update(is_active=False)

    done = hitl("run", payment)

    assert (done.code, Run.objects.count()) == (2, 0)
    assert "deactivated" in done.err


def test_a_decision_made_elsewhere_during_the_prompt_stands(hitl, payment, paid, desk, monkeypatch):
    def slow_typist(*_):
        desk.decide(Review.objects.get(), "reject", reason="No")
        return "a"

    monkeypatch.setattr("agents.terminal.keyboard.Keyboard.line", slow_typist)

    done = hitl("run", payment, typed=[])

    assert (done.code, paid()) == (1, [])
    assert "reviewer has already rejected this" in done.err


def test_after_ctrl_c_inside_a_tool_a_person_says_what_happened(hitl, write, payment, paid):
    write(
        """
        from hitl_site.sdk import guarded
        paid = []

        @guarded(cost="args.amount")
        def pay(amount, card):
            paid.append(amount)
            raise KeyboardInterrupt
        """,
        "till.py",
    )
    assert hitl("run", payment, typed=["a"]).code == 3

    done = hitl("resume", Run.objects.get().pk, "--auto-continue", typed=["y"])

    assert "Did it happen?" in done.text
    assert (done.code, paid()) == (0, [300])


def test_a_draft_can_be_rewritten_and_a_handover_resolved(hitl, write):
    file = write("""
        nodes:
          - {name: a, uses: "hitl_site.sdk:review_output", with: {draft: Hi}, output: mail}
          - {name: b, uses: "hitl_site.sdk:hand_over", with: {reason: Stuck}, output: fix}
    """)

    done = hitl("run", file, typed=["e", "Hello,", "", "  - a point", ".", "r", "Phoned them"])

    assert "Draft: Hi" in done.text
    assert state_at(Run.objects.get()) == {"mail": "Hello,\n\n  - a point", "fix": "Phoned them"}


def test_with_no_worker_the_terminal_asks_for_the_second_opinion(hitl, payment, paid, desk, model):
    desk.publish(policy(EXEMPTION))
    model.reply = saying(0.01)
    assert (hitl("run", payment).code, paid()) == (0, [(300, "4000123412341234")])
