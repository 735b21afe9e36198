import asyncio
import os
import shutil
import signal
import sys
from contextlib import contextmanager
from typing import Annotated

import checks
from checks import ASKED, REFUND, client, equal, raises, ran, reviewer
from hitl_client import UnreviewableTool
from hitl_client.langchain import ReviewMiddleware
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ToolRetryMiddleware
from langchain.tools import InjectedState, ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool, Tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel, model_validator, v1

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


def make(*turns, functions=TOOLS, saver=None, client=client, later=(), **options):
    middleware = [ReviewMiddleware(client, **options), *later]
    return create_agent(Model(turns=turns), functions, middleware=middleware, checkpointer=saver)


def heard(state):
    if "__interrupt__" not in state:
        return [message.content for message in state["messages"] if message.type == "tool"]
    return None


def run(*turns, **options):
    return heard(make(*turns, **options).invoke({"messages": ASKED}, CONFIG))


async def arun(*turns, **options):
    return heard(await make(*turns, **options).ainvoke({"messages": ASKED}, CONFIG))


def run_in_a_loop(*turns, **options):
    return asyncio.run(arun(*turns, **options))


@contextmanager
def saved_in(file, *turns, **options):
    with SqliteSaver.from_conn_string(str(file)) as saver:
        yield make(*turns, saver=saver, durable=True, **options)


def pause(folder, turn, **options):
    with saved_in(folder / "paused", turn, **options) as agent:
        assert "hitl_action" in agent.invoke({"messages": ASKED}, CONFIG)["__interrupt__"][0].value


def resume(folder, **options):
    # From a copy, as if the process died before it could save what the tool did.
    with saved_in(shutil.copy(folder / "paused", checks.new_folder()), [], **options) as agent:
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
        [("look_up", {"order": "A1"})], functions=[look_up], saver=InMemorySaver(), durable=True
    )
    agent.invoke({"messages": ASKED}, CONFIG)
    equal(heard(agent.invoke(Command(resume="The red one"), CONFIG)), ["The red one"])


def check_injected_arguments_stay_hidden_and_a_command_gets_the_note():
    def close(account: str, runtime: ToolRuntime) -> Command:
        """Close an account."""
        message = ToolMessage(f"Closed {account}", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [message]})

    with reviewer.deciding(edit={"account": "B"}) as review:
        (text,) = run([("close", {"account": "A"})], functions=[close])

    equal(review.result()["args"], {"account": "A"})
    assert text.startswith("Closed B\n\nA reviewer changed"), text


class Changing(AgentMiddleware):
    def __init__(self, change):
        self.change = change

    def wrap_tool_call(self, request, handler):
        return handler(self.change(request))

    async def awrap_tool_call(self, request, handler):
        return await handler(self.change(request))


def check_a_call_that_later_middleware_changes_is_reviewed_again():
    def in_cents(request):
        request.tool_call["args"]["amount"] *= 100
        return request

    def decide():
        return [reviewer.decide(), reviewer.decide("reject", reason="Too much")]

    for way in (run, run_in_a_loop):
        with reviewer.meanwhile(decide) as reviews:
            told = way([REFUND], later=[Changing(in_cents)], saver=InMemorySaver())

        equal((told, ran), (["Rejected: refund did not run. Reason: Too much"], []))
        equal([review["args"]["amount"] for review in reviews.result()], [240, 24_000])
        assert "Later middleware changed" in reviewer.actions()[-2]["reason"]


def check_a_tool_that_later_middleware_swaps_in_is_reviewed():
    @tool
    def cancel(order: str) -> str:
        """Cancel an order."""
        ran.append(order)

    swap = Changing(lambda request: request.override(tool=cancel))
    with reviewer.deciding("reject", reason="No"):
        told = run([("look_up", {"order": "A1"})], later=[swap])

    equal((told, ran), (["Rejected: cancel did not run. Reason: No"], []))


def check_later_middleware_that_changes_nothing_needs_no_second_review():
    with reviewer.deciding():
        equal(run([REFUND], later=[Changing(lambda r: r.override())]), ["Refunded 240 USD"])


def check_each_retry_needs_its_own_approval():
    def pay(order: str) -> str:
        """Its reply is lost."""
        ran.append(order)
        raise TimeoutError("No reply")

    def decide():
        return [reviewer.decide(), reviewer.decide("reject", reason="It was paid")]

    with reviewer.meanwhile(decide):
        told = run([("pay", {"order": "A1"})], functions=[pay], later=[ToolRetryMiddleware()])

    equal((told, ran), (["Rejected: pay did not run. Reason: It was paid"], ["A1"]))
    equal(reviewer.actions()[-2]["reason"], "TimeoutError: No reply")


def check_a_sub_agent_with_no_middleware_is_reviewed():
    helper = create_agent(Model(turns=[[REFUND]]), TOOLS)

    def look_up(order: str) -> str:
        """Hand it to another agent."""
        return heard(helper.invoke({"messages": order}))[0]

    for way in (run, run_in_a_loop):
        options = {"functions": [look_up], "saver": InMemorySaver(), "durable": True}
        with reviewer.deciding(edit={"amount": 50}):
            (told,) = way([("look_up", {"order": "A1"})], **options)

        assert told.startswith("Refunded 50 USD\n\nA reviewer changed"), told
        equal(reviewer.last_action("succeeded")["session"].split(":")[1], "chat-7")
    equal(ran, [["A1", 50, "USD"]] * 2)
    equal(heard(helper.invoke({"messages": "A1"})), ["Refunded 240 USD"])  # on its own, as before


def check_edits_of_tools_that_have_no_pydantic_model():
    schema = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 10}}}
    counting = StructuredTool(name="count", args_schema=schema, func=lambda n: ran.append(n))
    saying = Tool("say", lambda text: ran.append(text), "It takes one text.")

    for name, args, edit in [
        ("count", {"n": 1}, {"n": 11}),
        ("count", {"n": 1}, {"n": 10}),
        ("say", {"__arg1": "Hi"}, {"__arg1": "Hello"}),
    ]:
        with reviewer.deciding(edit=edit) as review:
            run([(name, args)], functions=[counting, saying])
        equal(review.result()["args"], args)
    equal(ran, [10, "Hello"])


def check_ctrl_c_reaches_the_tools_thread():
    def press():
        reviewer.next_review()
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with reviewer.meanwhile(press), raises(KeyboardInterrupt):
        run([REFUND], timeout=600)
    reviewer.last_action("cancelled")

    with_no_middleware = create_agent(Model(turns=[[REFUND]]), [client.guarded(checks.refund)])
    with reviewer.meanwhile(press), raises(KeyboardInterrupt):
        with_no_middleware.invoke({"messages": ASKED})
    reviewer.last_action("cancelled")


def check_validators_of_version_1_and_those_that_read_the_state_are_applied():
    class Old(v1.BaseModel):
        cents: int
        _from_dollars = v1.validator("cents", allow_reuse=True)(lambda dollars: dollars * 100)

    class WithState(BaseModel):
        cents: int
        state: Annotated[dict, InjectedState]

        @model_validator(mode="after")
        def _from_dollars(self):
            self.cents *= 100 if self.state["messages"] else 1
            return self

    def pay(cents: int, **_):
        """Pay."""
        ran.append({"cents": cents})

    for schema in (Old, WithState):
        with reviewer.deciding() as review:
            run([("pay", {"cents": 2})], functions=[tool(pay, args_schema=schema)])

        equal([review.result()["args"], ran.pop()], [{"cents": 200}] * 2)


def check_what_cannot_work_is_refused():
    tools = [*TOOLS, {"type": "web_search"}]
    with raises(UnreviewableTool, "unreviewed=['web_search']"):
        run(functions=tools)
    equal(run(functions=tools, unreviewed=["web_search"]), [])
    with raises(ValueError, "checkpointer"):
        run([REFUND], durable=True)


def check_the_manual():
    given = {"model": Model(turns=[[REFUND]]), "tools": TOOLS, "checkpointer": InMemorySaver()}
    equal(heard(checks.run_manual("LangChain", **given)["result"]), ["Refunded 240 USD"])


if __name__ == "__main__":
    checks.serve(sys.modules[__name__])
