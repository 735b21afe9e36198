"""A research agent: a plain LangGraph graph with a question, guarded tools and a reviewed draft."""

from typing import Annotated, Any

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from pydantic import Field

from agents.examples.research import library
from agents.examples.research.writing import question_about, write_draft
from hitl_site.sdk import ActionRejected, ask, guarded, review_output

ENOUGH_FINDINGS = 3
MOST_DRAFTS = 3  # a draft that expires also comes back, so the loop needs an end

Query = Annotated[str, Field(description="What to search for.", min_length=1)]
Address = Annotated[str, Field(json_schema_extra={"format": "email"})]
Update = dict[str, Any]


class State(MessagesState):
    request: str
    question: str | None
    findings: list[str]
    draft: str
    feedback: list[str]
    accepted: bool
    mailed_to: list[str]


@guarded(reversibility="reversible", impact="internal")
def free_search(query: Query) -> list[str]:
    return library.search(query, paid=False)


@guarded(cost=0.50, reversibility="reversible", impact="internal")
def paid_search(query: Query) -> list[str]:
    return library.search(query, paid=True)


@guarded(reversibility="partial", impact='size(args.recipients) == 1 ? "limited" : "broad"')
def mail_report(
    recipients: Annotated[list[Address], Field(description="Who gets it.", min_length=1)],
    report: Annotated[str, Field(description="Plain text.", min_length=1, max_length=20_000)],
) -> list[str]:
    """Simulated: nothing is sent."""
    return recipients


def read_request(state: State) -> Update:
    """Apart from `clarify`, since a node runs again after a pause and a model may then differ."""
    asked = [message.text for message in state["messages"] if isinstance(message, HumanMessage)]
    request = asked[-1].strip() if asked else ""
    fresh: Update = {"draft": "", "feedback": [], "accepted": False, "mailed_to": []}
    return {"request": request, "question": question_about(request), **fresh}


def clarify(state: State) -> Update:
    if not state["question"]:
        return {}
    answer = str(ask(state["question"]))
    return {
        "request": f"{state['request']} {answer}".strip(),
        "messages": [AIMessage(state["question"]), HumanMessage(answer)],
    }


def search(state: State) -> Update:
    findings = _as_list(free_search(state["request"]))
    if len(findings) < ENOUGH_FINDINGS:
        try:
            findings = findings + _as_list(paid_search(state["request"]))
        except ActionRejected as rejection:
            note = AIMessage(f"I went on without the paid search: {rejection.reason}")
            return {"findings": findings, "messages": [note]}
    return {"findings": findings}


def _as_list(result: list[str] | str) -> list[str]:
    """A reviewer may answer with text in place of a tool's result."""
    return [result] if isinstance(result, str) else result


def draft(state: State) -> Update:
    return {"draft": write_draft(state["request"], state["findings"], state["feedback"])}


def review(state: State) -> Update:
    try:
        return {"draft": review_output(state["draft"]), "accepted": True}
    except ActionRejected as sent_back:
        return {"feedback": [*state["feedback"], sent_back.reason]}


def deliver(state: State) -> Update:
    report, recipients = state["draft"], library.recipients_in(state["request"])
    if not recipients:
        return {"messages": [AIMessage(report)]}
    try:
        sent: list[str] | str = mail_report(recipients, report)
    except ActionRejected as rejection:
        sent = rejection.reason
    if isinstance(sent, str):
        return {"messages": [AIMessage(f"{report}\n\nNot mailed: {sent}")]}
    note = f"Mailed to {', '.join(sent)} (simulated)."
    return {"mailed_to": sent, "messages": [AIMessage(f"{report}\n\n{note}")]}


def give_up(state: State) -> Update:
    why = f"{MOST_DRAFTS} drafts were sent back" if state["findings"] else "I found no sources"
    return {"messages": [AIMessage(f"I have no report to give, because {why}.")]}


def after_search(state: State) -> str:
    return "draft" if state["findings"] else "give_up"


def after_review(state: State) -> str:
    if state["accepted"]:
        return "deliver"
    return "draft" if len(state["feedback"]) < MOST_DRAFTS else "give_up"


builder = StateGraph(State, input_schema=MessagesState)
builder.add_sequence([read_request, clarify, search])
builder.add_sequence([draft, review])
builder.add_node(deliver)
builder.add_node(give_up)
builder.add_edge(START, "read_request")
builder.add_conditional_edges("search", after_search, ["draft", "give_up"])
builder.add_conditional_edges("review", after_review, ["draft", "deliver", "give_up"])
builder.add_edge("deliver", END)
builder.add_edge("give_up", END)
graph = builder.compile()
