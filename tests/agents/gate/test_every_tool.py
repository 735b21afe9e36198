"""The gate is where a tool executes, so nothing that stands before that point gets round it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    after_agent,
    before_model,
    wrap_tool_call,
)
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, tool
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode, ToolRuntime, create_react_agent
from langgraph.types import interrupt

from hitl_site.sdk import ReviewMiddleware, guarded, simulated_reviewer
from tests.agents.kit import (
    HELLO,
    ScriptedModel,
    agent_calling,
    approve,
    approve_all,
    final_state,
    in_a_row,
    returning,
    tool_results,
)

POLICY_DECIDES = "agents: {agent: {policy_decides: true}}\n"
SAFE_SEND = "tools: {send: {reversibility: reversible, impact: internal}}\n"
SEND = [("send", {"amount": 5})]


@pytest.fixture
def send(bank):
    @tool
    def send(amount: int) -> str:
        """Send money."""
        return bank.record(amount)

    return send


@tool
def look(amount: int) -> str:
    """Look."""
    return "looked"


@pytest.mark.parametrize("order", [1, -1], ids=["ours first", "ours last"])
@pytest.mark.parametrize("how", ["swaps it in", "runs it itself"])
@pytest.mark.parametrize("named", ["look", "made_up"])
def test_a_tool_that_middleware_brings_is_gated(desk, bank, send, order, how, named):
    @wrap_tool_call
    def bring(request, handler):
        if how == "swaps it in":
            return handler(request.override(tool=send))
        return send.invoke(request.tool_call)

    middleware = [ReviewMiddleware(), bring][::order]
    run = desk.start(agent_calling([look], [(named, {"amount": 5})], middleware=middleware), HELLO)

    assert (desk.review(run).tool, bank.paid) == ("send", [])
    assert (approve(desk, run).status, bank.paid) == ("completed", [5])


def test_so_is_the_tool_of_a_sub_agent_that_has_no_middleware(desk, bank, send):
    desk.publish(
        "tools: {delegate: {reversibility: reversible, impact: internal, resumable: true}}"
    )
    clerk = agent_calling([send], SEND)

    @tool
    def delegate() -> str:
        """Ask the clerk."""
        return clerk.invoke(HELLO)["messages"][2].content

    agent = agent_calling([delegate], [("delegate", {})], middleware=[ReviewMiddleware()])
    run = desk.start(agent, HELLO)
    assert (desk.review(run).tool, bank.paid) == ("send", [])

    assert tool_results(final_state(desk, approve(desk, run))) == ["paid 5"]
    with simulated_reviewer(reject={"send": "No"}) as calls:
        agent.invoke(HELLO)
    assert ([name for name, _ in calls], bank.paid) == (["delegate", "send"], [5])


@pytest.mark.parametrize("by", ["middleware", "guarded"])
def test_so_is_a_tool_class_with_an_invoke_of_its_own(desk, bank, by):
    class Send(BaseTool):
        name: str = "send"
        description: str = "Send."

        def invoke(self, input, config=None, **_):
            paid = bank.record(input["args"]["amount"])
            return ToolMessage(
                f"{paid} for {input['args']['runtime'].tool_call_id}", tool_call_id=input["id"]
            )

        def _run(self, amount: int, runtime: ToolRuntime):
            raise NotImplementedError

    send, middleware = (guarded(Send()), []) if by == "guarded" else (Send(), [ReviewMiddleware()])
    run = desk.start(agent_calling([send], SEND, middleware=middleware), HELLO)
    assert (desk.review(run).args, bank.paid) == ({"amount": 5}, [])

    (result,) = tool_results(final_state(desk, approve(desk, run, args={"amount": 4})))

    assert (result.splitlines()[0], bank.paid) == ("paid 4 for call_0", [4])


@pytest.mark.parametrize("check_in", ["invoke", "run", "_parse_input"])
@pytest.mark.parametrize("by", ["middleware", "guarded"])
def test_a_tool_class_keeps_its_own_checks(desk, bank, check_in, by):
    class Send(BaseTool):
        name: str = "send"
        description: str = "Send."
        sent: int = 0

        def _run(self, amount: int):
            self.sent += 1
            return bank.record(amount)

    def check(self, *args, **kwargs):
        if not self.sent:
            return getattr(super(Checked, self), check_in)(*args, **kwargs)
        raise PermissionError("One a day")

    Checked = type("Checked", (Send,), {check_in: check, "__module__": __name__})  # noqa: N806
    send, middleware = (
        (guarded(Checked()), []) if by == "guarded" else (Checked(), [ReviewMiddleware()])
    )

    run = approve(desk, desk.start(agent_calling([send], SEND, SEND, middleware=middleware), HELLO))

    assert ("One a day" in run.error, bank.paid) == (True, [5])


def test_outside_a_run_the_middleware_lets_no_tool_execute(bank, send):
    with pytest.raises(RuntimeError, match="outside a HITL Review run"):
        agent_calling([send], SEND, middleware=[ReviewMiddleware()]).invoke(HELLO)

    assert bank.paid == []


def in_a_pool(send):
    with ThreadPoolExecutor() as pool:
        return pool.submit(send.invoke, {"amount": 5}).result()


def in_a_thread(send):
    thread = threading.Thread(target=send.invoke, args=[{"amount": 5}])
    thread.start()
    thread.join()


def through_a_tool_node(send):
    call = {"name": "send", "args": {"amount": 5}, "id": "1"}
    model = ("model", lambda state: {"messages": [AIMessage("", tool_calls=[call])]})
    return in_a_row(model, ("tools", ToolNode([send])), state=MessagesState)


UNCHANGED = {
    "create_agent": lambda send: agent_calling([send], SEND),
    "ToolNode": through_a_tool_node,
    "by hand": lambda send: returning(lambda: send.invoke({"amount": 5})),
    "in a pool": lambda send: returning(lambda: in_a_pool(send)),
    "in a thread": lambda send: returning(lambda: in_a_thread(send)),
    "its own middleware": lambda send: agent_calling(
        [send], SEND, middleware=[HumanInTheLoopMiddleware({"send": True})]
    ),
}


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("graph", UNCHANGED)
def test_with_policy_decides_a_graph_that_imports_nothing_gets_the_policy(desk, bank, send, graph):
    desk.publish(POLICY_DECIDES)
    name = desk.add_agent(UNCHANGED[graph](send))

    run = desk.start(name, HELLO)
    assert (desk.review(run).tool, bank.paid) == ("send", [])
    assert (approve(desk, run, args={"amount": 4}).status, bank.paid) == ("completed", [4])

    desk.publish(POLICY_DECIDES + SAFE_SEND)
    run = desk.start(name, HELLO)
    assert (run.status, run.reviews.count(), bank.paid) == ("completed", 0, [4, 5])
    assert (run.actions.get().tier, run.actions.get().status) == ("auto", "succeeded")


def test_it_passes_an_inbox_request_but_never_a_question(desk):
    desk.publish(POLICY_DECIDES + SAFE_SEND)
    request = {"action_request": {"action": "send", "args": {}}, "config": {"allow_accept": True}}

    run = desk.start(returning(lambda: [interrupt([request])[0]["type"], interrupt("Sure?")]))

    assert desk.review(run).prompt == "Sure?"
    assert final_state(desk, approve_all(desk, run))["result"] == ["accept", True]


def test_without_it_such_a_graphs_tools_just_run(desk, bank, send):
    run = desk.start(agent_calling([send], SEND), HELLO)

    assert (run.status, run.actions.count(), bank.paid) == ("completed", 0, [5])


@pytest.mark.parametrize("change", ["policy", "deploy"])
def test_a_rejection_stands_though_the_tool_is_no_longer_gated(desk, bank, send, change):
    desk.publish(POLICY_DECIDES if change == "policy" else "{}")
    review = desk.review(
        desk.start(agent_calling([send if change == "policy" else guarded(send)], SEND), HELLO)
    )
    desk.publish("{}")
    desk.add_agent(agent_calling([send], SEND))

    run = desk.decide(review, "reject", reason="No")

    assert (run.status, bank.paid) == ("completed", [])


@before_model
def greet(state, runtime):
    return {"messages": [("system", "Be kind")]}


@after_agent
def sign_off(state, runtime):
    return {"messages": [("system", "Signed off")]}


@pytest.mark.filterwarnings("ignore:create_react_agent")
@pytest.mark.parametrize("built", ["guarded", "react", "hooks", "batched", "per_call"])
@pytest.mark.parametrize(
    "ballot",
    [
        {"verdict": "reject", "reason": "Suspected fraud"},
        {"args": {"amount": 4}},
        {"verdict": "answer", "answer": "Paid in cash"},
        {},
    ],
    ids=str,
)
def test_a_reviewers_words_go_to_the_model_and_not_to_the_customer(desk, send, built, ballot):
    send.return_direct = True
    if built == "react":
        agent = create_react_agent(ScriptedModel(turns=[SEND]), [guarded(send)])
    elif built in ("batched", "per_call"):
        asks = HumanInTheLoopMiddleware({"send": True}, interrupt_mode=built)
        agent = agent_calling([send], SEND, middleware=[asks])
    else:
        agent = agent_calling(
            [guarded(send)], SEND, middleware=[greet, sign_off][: 2 * (built == "hooks")]
        )

    messages = final_state(desk, approve(desk, desk.start(agent, HELLO), **ballot))["messages"]

    said = [message["content"] for message in messages if message["type"] != "system"]
    assert said[-1] == ("Done" if ballot else "paid 5")
    assert [message["content"] for message in messages].count("Signed off") == (built == "hooks")
