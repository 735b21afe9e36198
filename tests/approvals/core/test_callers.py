"""An agent that runs elsewhere gains nothing by the name, types or session that it sends."""

import pytest
from django.core.management import call_command

from approvals.core import kill_switch, publishing
from approvals.core.errors import Forbidden
from tests.approvals.policy.lab import Lab
from tests.support.api import Api
from tests.support.desk import user

SAFE = "reversibility: reversible, impact: internal"
BILLING = """
tools: {pay: {cost: args.amount}, billing.look: {reversibility: reversible, impact: internal}}
rules:
  - {name: own, when: 'agent == "billing" && tool == "pay"', then: auto, exempt: true,
     cap: {per: agent, total: 100, within: 1d}}
"""
LISTED = f"{BILLING}agents: {{billing: {{accounts: [App]}}}}"


@pytest.mark.parametrize("args", [{"force": "true"}, {"force": 1}, {"account": "123"}])
def test_a_value_of_another_type_goes_to_a_person(desk, submit, args):
    desk.publish(f"""
tools: {{close: {{{SAFE}}}}}
rules: [{{name: never, when: args.force == true || args.account == 123, then: deny}}]""")
    plain = {"force": False, "account": 7}

    assert submit("close", plain).tier == "auto"
    assert submit("close", plain | args).tier == "full"


def test_a_call_that_does_not_fit_its_schema_goes_to_a_person(desk, submit):
    desk.publish(
        f"tools: {{close: {{{SAFE}, args_schema: {{properties: {{n: {{type: integer}}}}}}}}}}"
    )

    assert [submit("close", {"n": n}).tier for n in (1, "1")] == ["auto", "full"]


def test_only_a_listed_account_may_use_an_agents_name(desk, submit):
    desk.publish(LISTED)

    def status(account, agent):
        body = {"agent": agent, "tool": "pay", "args": {"amount": 20}}
        return Api(user(account, "agent")).post("/actions", body).status_code

    assert submit("pay", {"amount": 20}, agent=" Billing").tier == "auto"
    assert submit("look", {}).tier == "auto"
    assert [status("intern", "billing"), status("intern", "BILLING ")] == [403, 403]
    assert [status("app", "other"), status("intern", "other")] == [403, 201]


def test_only_a_listed_account_may_start_a_hosted_agent(desk):
    lab = Lab(desk)
    desk.publish("agents: {Lab: {accounts: [app]}}")

    assert lab.call("search").tier == "auto"
    with pytest.raises(Forbidden, match="does not list intern"):
        lab.call("search", by=user("intern", "agent"))


def test_without_a_list_a_name_brings_no_exemption_or_facts(desk, submit):
    desk.publish(BILLING)

    assert [submit("pay", {"amount": 20}).tier, submit("look", {}).tier] == ["full", "full"]
    (advice,) = publishing.after_upgrade()
    assert "sent by app. List those that may under agents.billing.accounts." in advice


def test_migrating_a_site_that_is_up_to_date_gives_no_advice(desk, submit, capsys):
    desk.publish(BILLING)
    submit("look", {})

    call_command("migrate", verbosity=0)

    assert capsys.readouterr().err == ""


def test_a_kill_switch_covers_its_agent_in_any_letter_case(desk, submit):
    desk.publish(f"tools: {{look: {{{SAFE}}}}}")
    kill_switch.engage(user("admin", "admin"), agent="billing")

    assert [submit("look", {}, agent=name).held for name in ("Billing ", "shop")] == [True, False]


def test_a_person_is_denied_in_any_letter_case_and_exempt_only_as_written(desk, submit):
    desk.publish("""
tools: {send: {reversibility: partial}}
rules:
  - {name: barred, when: on_behalf_of == "eve@example.com", then: deny}
  - {name: trusted, when: on_behalf_of == "ana@example.com", then: auto, exempt: true}""")
    people = ["Eve@Example.com", "ana@example.com", "Ana@example.com"]

    assert [submit("send", {}, on_behalf_of=p).tier for p in people] == ["deny", "auto", "quick"]


def test_calls_that_name_no_session_share_one_for_each_account_and_person(desk, submit):
    desk.publish(f"{{tools: {{buy: {{cost: 0.009, {SAFE}}}}}, session_spend_cap: 0.02}}")

    assert [submit("buy", {}).tier for _ in range(3)] == ["auto", "auto", "full"]
    assert submit("buy", {}, on_behalf_of="ana").tier == "auto"
    assert submit("buy", {}, by="other").tier == "auto"
