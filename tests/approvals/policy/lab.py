"""An agent that makes whichever guarded calls its input lists."""

from typing import TypedDict

from langgraph.graph import START, StateGraph

from approvals.models import Action
from hitl_site.sdk import ActionRejected, guarded

SAFE = {"reversibility": "reversible", "impact": "internal"}
REFUND_RULES = """
rules:
  - name: routine-refund
    when: tool == "refund" && args.amount <= 100
    then: auto
    exempt: true
    cap: {per: args.customer_id, total: 200, within: 30d}
  - name: large-refund
    when: tool == "refund" && args.amount > 1000
    then: full
    approvals: 2
    group: finance
"""


class State(TypedDict, total=False):
    calls: list
    refusals: list


class Lab:
    def __init__(self, desk):
        self.desk, self.effects = desk, []
        self.tools = {tool.__name__: tool for tool in self._tools(self.effects.append)}
        graph = StateGraph(State).add_node("act", self._act).add_edge(START, "act").compile()
        self.agent = desk.add_agent(graph, "lab")

    def _tools(self, effect):
        @guarded(cost="args.price", confidence="args.sure", **SAFE)
        def search(price: float = 0, sure: float = 1) -> None:
            effect("search")

        @guarded(reversibility="reversible", impact="limited", confidence="args.sure")
        def tag_ticket(label: str = "urgent", sure: float = 1) -> None:
            effect("tag_ticket")

        @guarded(cost="args.amount", tags=["payment"], secret=["card"])
        def refund(amount: float, customer_id: str = "C-1", card: str = "", note: str = "") -> str:
            effect(f"refund {amount:g}")
            return f"Refunded to {card}"

        @guarded(tags=["patient_data"], **SAFE)
        def read_chart() -> None:
            effect("read_chart")

        return search, tag_ticket, refund, read_chart

    def _act(self, state):
        refusals = []
        for tool, args in state["calls"]:
            try:
                self.tools[tool](**args)
            except ActionRejected as rejected:
                refusals.append(rejected.reason)
        return {"refusals": refusals}

    def run(self, *calls, **options):
        return self.desk.start(self.agent, {"calls": [list(call) for call in calls]}, **options)

    def call(self, tool, person="", by=None, **args):
        """One call in a run of its own. Returns its action."""
        return Action.objects.get(run=self.run((tool, args), on_behalf_of=person, by=by))

    def decide(self, action, verdict="approve", **ballot):
        if verdict == "reject":
            ballot.setdefault("reason", "Not this one")
        run = self.desk.decide(action.reviews.get(), verdict, **ballot)
        action.refresh_from_db()
        return run
