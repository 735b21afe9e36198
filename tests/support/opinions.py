"""Policies and steps for tests of the second opinion."""

from approvals.core.actions import external_actions
from approvals.insights.second_opinion import asking
from tests.support.api import Api
from tests.support.desk import user

PROCEDURE = "Refund only delivered orders."
TOOLS = """
tools:
  refund: {cost: args.amount, secret: [pin]}
  label: {reversibility: reversible, impact: limited}
  look_up: {reversibility: reversible, impact: internal}
"""
EXEMPTION = """
  - name: Checked
    when: tool in ["refund", "pay"] && second_opinion < 0.05
    then: auto
    exempt: true
    cap: {per: tool, total: 300, within: 30d}
"""
SENDING_BACK = """
  - {name: doubted, when: 'tool in ["refund", "pay"] && second_opinion > 0.95', then: deny}
"""


def policy(*rules, procedure=PROCEDURE, more="", **settings):
    settings = {"model": "openai:stand-in", "blind_rate": 0} | settings
    agents = {name: {"procedure": procedure, "policy_decides": True} for name in ("shop", "agent")}
    return f"{TOOLS}second_opinion: {settings}\nagents: {agents}\n{more}\nrules:{''.join(rules)}"


def submit(tool="refund", session="", context=None, **args):
    """As an agent elsewhere."""
    args = args or ({"amount": 20} if tool == "refund" else {})
    call = external_actions.Submission("shop", tool, args, session, context=context)
    return external_actions.submit(user("app", "agent"), call)


def let_a_worker_ask():
    for pk in list(asking.due().values_list("pk", flat=True)):
        asking.get_opinion(pk)


def read(*args, **more):
    """An action, once a worker has asked about it."""
    action = submit(*args, **more)
    let_a_worker_ask()
    return type(action).objects.get(pk=action.pk)


def said(*texts):
    return {"messages": [{"role": "user", "content": text} for text in texts]}


def in_api(action):
    return Api(user("reviewer")).get(f"/reviews/{action.reviews.get().pk}").json()
