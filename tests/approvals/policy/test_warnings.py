"""Names in a policy that do not reach what was meant."""

from approvals.policy.policy_file import load_policy
from approvals.policy.validation import KnownTool
from approvals.policy.warnings import find_warnings
from approvals.policy.warnings.site import Site

SITE = Site(
    tools=[KnownTool("write_file", "deep"), KnownTool("write_file", "files")],
    agents=["deep", "files", "billing"],
    graphs=["deep"],
    mcp_servers=["files"],
    accounts=["app"],
    outside_callers={"billing": ["app"]},
    used_by={"app": ["billing", "deep"]},
)


def warnings(text):
    return " ".join(problem.cause for problem in find_warnings(load_policy(text), SITE))


def test_a_misspelt_agent_gates_nothing():
    assert warnings("agents: {depe: {policy_decides: true}}").startswith("There is no agent depe,")
    assert warnings("agents: {biling: {procedure: Be kind}}").endswith("Did you mean billing?")
    assert warnings("agents: {Deep: {policy_decides: true}, new: {procedure: Be kind}}") == ""


def test_a_tool_that_a_graph_and_a_server_both_have():
    assert "Write deep.write_file or files.write_file" in warnings("tools: {write_file: {cost: 0}}")
    assert warnings("tools: {deep.write_file: {cost: 0}}") == ""


def test_an_exemption_of_a_tool_without_facts():
    rule = """rules: [{name: x, when: 'tool == "write_file"', then: auto, exempt: true}]"""
    assert "write_file (deep) has no risk facts" in warnings(rule)


def test_listing_an_account_for_one_agent_shuts_it_out_of_its_others():
    assert "If you list app, list it for deep too." in warnings("tools: {billing.pay: {cost: 1}}")
    assert "app has used deep, and no longer may" in warnings(
        "agents: {billing: {accounts: [app]}}"
    )
    assert warnings("agents: {billing: {accounts: [app]}, deep: {accounts: [app]}}") == ""
