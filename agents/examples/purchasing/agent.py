"""A purchasing agent: buys a list one line at a time, and orders what was approved."""

from decimal import Decimal
from typing import Annotated, Any

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from pydantic import Field

from agents.examples.purchasing.planning import PRICES, UnclearBudget, make_plan
from hitl_site.sdk import ActionRejected, guarded

DEFAULT_BUDGET = 500.0

Update = dict[str, Any]


class State(MessagesState):
    budget: float
    wishes: list[dict[str, Any]]
    bought: list[dict[str, Any]]
    left_out: list[str]
    purchase_order: dict[str, Any]


@guarded(cost="args.quantity * args.unit_price", reversibility="reversible", impact="internal")
def buy_item(
    item: Annotated[str, Field(description="What to buy.", min_length=1, max_length=100)],
    quantity: Annotated[int, Field(description="How many.", ge=1, le=10_000)],
    unit_price: Annotated[float, Field(description="Dollars each.", ge=0.01, le=10_000)],
) -> dict[str, Any]:
    """Simulated. It returns the line as it ran, so a reviewer's edit reaches the order."""
    return {"item": item, "quantity": quantity, "unit_price": unit_price}


def plan(state: State) -> Update:
    asked = [message.text for message in state["messages"] if isinstance(message, HumanMessage)]
    fresh = {"budget": DEFAULT_BUDGET, "wishes": [], "bought": [], "left_out": []}
    try:
        planned = make_plan(asked[-1] if asked else "")
    except UnclearBudget as doubt:
        return fresh | {"left_out": [f"everything: {doubt} Write it like $1,200.50."]}
    return fresh | planned.model_dump(exclude_none=True)


def buy_next(state: State) -> Update:
    wish, *rest = state["wishes"]
    item = wish["item"].strip().casefold()
    outcome = _buy(item, wish["quantity"], _dollars(state["budget"]) - _total(state))
    if isinstance(outcome, str):
        return {"wishes": rest, "left_out": [*state["left_out"], f"{item}: {outcome}"]}
    return {"wishes": rest, "bought": [*state["bought"], outcome]}


def _buy(item: str, quantity: int, left: Decimal) -> dict[str, Any] | str:
    """The line that was bought, or why there is none."""
    if item not in PRICES:
        return "not in the price list"
    if quantity < 1:
        return "none wanted"
    if (cost := quantity * _dollars(PRICES[item])) > left:
        return f"${cost:,.2f} is more than the ${max(left, Decimal(0)):,.2f} left of the budget"
    try:
        return buy_item(item, quantity, PRICES[item])
    except ActionRejected as rejection:
        return rejection.reason


def write_order(state: State) -> Update:
    total, budget = _total(state), state["budget"]
    if state["bought"]:
        text = ["Purchase order (simulated)"]
        text += ["- {quantity} x {item} at ${unit_price:,.2f}".format(**b) for b in state["bought"]]
        text += [f"Total: ${total:,.2f} of a ${budget:,.2f} budget"]
    else:
        text = [f"Nothing was ordered. The simulated supplier sells: {', '.join(PRICES)}."]
    text += [f"Left out {why}" for why in state["left_out"]]
    return {
        "purchase_order": {"lines": state["bought"], "total": float(total)},
        "messages": [AIMessage("\n".join(text))],
    }


def next_step(state: State) -> str:
    return "buy_next" if state["wishes"] else "write_order"


def _total(state: State) -> Decimal:
    costs = (line["quantity"] * _dollars(line["unit_price"]) for line in state["bought"])
    return sum(costs, Decimal(0))


def _dollars(amount: float) -> Decimal:
    return Decimal(str(amount))


builder = StateGraph(State, input_schema=MessagesState)
builder.add_node(plan)
builder.add_node(buy_next)
builder.add_node(write_order)
builder.add_edge(START, "plan")
builder.add_conditional_edges("plan", next_step, ["buy_next", "write_order"])
builder.add_conditional_edges("buy_next", next_step, ["buy_next", "write_order"])
builder.add_edge("write_order", END)
graph = builder.compile()
