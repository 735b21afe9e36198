"""One script, with the real SDK, against this site and against another LangGraph server."""

import pytest
from langgraph_sdk import get_sync_client

from tests.protocol.rig import Chat, calling, client_of, saying

MODES = [["values"], ["updates"], ["values", "updates", "messages-tuple", "custom"], ["messages"]]
_OF_A_MESSAGE = ("type", "content", "tool_calls", "tool_call_chunks", "chunk_position")


def comparable(value):
    """Without ids, and with only that of a chunk's metadata which is not about its server."""
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "langgraph_node" in value:
        return {key: value[key] for key in ("langgraph_node", "langgraph_step")}
    if "content" in value:
        return {key: value[key] for key in _OF_A_MESSAGE if key in value}
    if "action_requests" in value:  # here each also has a description
        return [(call["name"], call["args"]) for call in value["action_requests"]]
    if "value" in value:
        return comparable(value["value"])
    if any(key.startswith("lc_") for key in value):
        return comparable(list(value.values()))
    return {key: comparable(item) for key, item in value.items() if key != "run_id"}


def script(client, agent, turns, **how):
    chat, seen = Chat(client, agent), []
    for turn in turns:
        for part in chat.stream(**turn, **how):
            names = [name.partition(":")[0] for name in part.event.split("|")]
            seen.append((names, comparable(part.data)))
        state, (run, *_) = chat.state, client.runs.list(chat.id)
        shown = [state["values"], state["next"], state["interrupts"]]
        seen.append((comparable(shown), [task["name"] for task in state["tasks"]]))
        seen.append((chat.status, run["status"]))
    return seen


@pytest.fixture(scope="module")
def both(embedded, aegra):
    with client_of(embedded, "reviewer") as ours, get_sync_client(url=aegra.url) as theirs:
        yield ours, theirs


@pytest.mark.parametrize("modes", MODES, ids="+".join)
@pytest.mark.parametrize(
    "agent", ["chat", "async_chat", "booking", "approving", "nested", "asking"]
)
def test_the_same_events_and_the_same_state(both, agent, modes, ledger):
    decisions = [{"type": "approve"}, {"type": "reject", "message": "Not twice"}]
    turns = {
        "booking": [{"input": saying("A room")}, {"command": {"resume": "Oslo"}}],
        "approving": [
            {"input": calling("refund", ledger.args(amount=24), ledger.args(amount=4))},
            {"command": {"resume": {"decisions": decisions}}},
        ],
        "asking": [{"input": ledger.args(asks=["Sure?"])}, {"command": {"resume": "yes"}}],
    }.get(agent, [{"input": saying("say It is 42 4 5")}, {"input": saying("say Again")}])

    how = {"stream_mode": modes, "stream_subgraphs": agent == "nested"}
    ours, theirs = (script(client, agent, turns, **how) for client in both)

    assert ours == theirs


def test_waiting_gives_the_same(both, ledger):
    def results(client):
        chat = Chat(client, "asking")
        first = chat.wait(ledger.args(asks=["Sure?"]))
        failure = Chat(client, "failing").wait(saying("Go"), raise_error=False)
        return comparable([first, chat.resume("yes")]), "No such order" in str(failure["__error__"])

    ours, theirs = map(results, both)

    assert ours == theirs
