import asyncio
import os
import shutil
import signal
import sys
from contextlib import contextmanager

import checks
from checks import ASKED, REFUND, client, equal, raises, ran, reviewer
from hitl_client import UnreviewableTool
from hitl_client.langchain import ReviewMiddleware
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, interrupt

TOOLS = [checks.refund, checks.look_up]
CONFIG = {"configurable": {"thread_id": "chat-7"}}


class Model(BaseChatModel):
    turns: list

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        turn = [*self.turns, []][sum(message.type == "ai" for message in messages)]
        calls = [
            {"name": n, "args": a, "id": f"{len(messages)}-{i}"} for i, (n, a) in enumerate(turn)
        ]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


def make(*turns, tools=TOOLS, saver=None, client=client, **options):
    middleware = [ReviewMiddleware(client, **options)]
    return create_agent(Model(turns=turns), tools, middleware=middleware, checkpointer=saver)


def heard(state):
    if "__interrupt__" not in state:
        return [message.content for message in state["messages"] if message.type == "tool"]
    return None


def run(*turns, **options):
    return heard(make(*turns, **options).invoke({"messages": ASKED}, CONFIG))


async def arun(*turns):
    return heard(await make(*turns).ainvoke({"messages": ASKED}, CONFIG))


@contextmanager
def saved_in(file, *turns):
    with SqliteSaver.from_conn_string(str(file)) as saver:
        yield make(*turns, saver=saver, durable=True)


def pause(folder, turn):
    with saved_in(folder / "paused", turn) as agent:
        assert "hitl_action" in agent.invoke({"messages": ASKED}, CONFIG)["__interrupt__"][0].value


def resume(folder):
    # From a copy, as if the process died before it could save what the tool did.
    with saved_in(shutil.copy(folder / "paused", checks.new_folder()), []) as agent:
        return heard(agent.invoke(None, CONFIG))


def check_a_resume_value_approves_nothing_under_asyncio():
    agent = make([REFUND], saver=InMemorySaver(), durable=True)
    for given in ({"messages": ASKED}, Command(resume=True), Command(resume="approve")):
        equal(heard(asyncio.run(agent.ainvoke(given, CONFIG))), None)
    reviewer.decide("reject", reason="No")

    message = asyncio.run(agent.ainvoke(Command(resume=True), CONFIG))["messages"][2]
    equal((message.status, ran), ("error", []))


def check_a_tool_that_pauses_by_itself_starts_again():
    def look_up(order: str) -> str:
        """Ask which."""
        return interrupt("Which?")

    agent = make(
        [("look_up", {"order": "A1"})], tools=[look_up], saver=InMemorySaver(), durable=True
    )
    agent.invoke({"messages": ASKED}, CONFIG)
    equal(heard(agent.invoke(Command(resume="The red one"), CONFIG)), ["The red one"])


def check_injected_arguments_stay_hidden_and_a_command_gets_the_note():
    def close(account: str, runtime: ToolRuntime) -> Command:
        """Close an account."""
        message = ToolMessage(f"Closed {account}", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [message]})

    with reviewer.deciding(edit={"account": "B"}) as review:
        (text,) = run([("close", {"account": "A"})], tools=[close])

    equal(review.result()["args"], {"account": "A"})
    assert text.startswith("Closed B\n\nA reviewer changed"), text


def check_ctrl_c_reaches_the_tools_thread():
    def press():
        reviewer.next_review()
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with reviewer.meanwhile(press), raises(KeyboardInterrupt):
        run([REFUND], timeout=600)
    reviewer.last_action("cancelled")


def check_what_cannot_work_is_refused():
    tools = [*TOOLS, {"type": "web_search"}]
    with raises(UnreviewableTool, "unreviewed=['web_search']"):
        run(tools=tools)
    equal(run(tools=tools, unreviewed=["web_search"]), [])
    with raises(ValueError, "checkpointer"):
        run([REFUND], durable=True)


def check_the_manual():
    given = {"model": Model(turns=[[REFUND]]), "tools": TOOLS, "checkpointer": InMemorySaver()}
    equal(heard(checks.run_manual("LangChain", **given)["result"]), ["Refunded 240 USD"])


if __name__ == "__main__":
    checks.serve(sys.modules[__name__])
