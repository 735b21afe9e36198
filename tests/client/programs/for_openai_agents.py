import asyncio
import sys
import time
from pathlib import Path

import checks
from agents.mcp import MCPServerStdio
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from checks import ASKED, REFUND, client, equal, raises, ran, reviewer
from hitl_client import UnreviewableTool
from hitl_client.openai_agents import Pauses, reviewed
from pydantic import BaseModel

from agents import (
    Agent,
    AgentHooks,
    RunConfig,
    Runner,
    RunState,
    ToolGuardrailFunctionOutput,
    WebSearchTool,
    function_tool,
    handoff,
    set_tracing_disabled,
    tool_input_guardrail,
)

set_tracing_disabled(True)
TOOLS = [function_tool(checks.refund), function_tool(checks.look_up)]
REJECTED = "Rejected: refund did not run. Reason: No"


def model(*turns, name="billing"):
    def reply(call):
        made = {item.get("call_id") for item in call.input}
        for at, turn in enumerate(turns):
            if turn and f"{name}-{at}-0" not in made:
                return [
                    function_call(*each, call_id=f"{name}-{at}-{i}") for i, each in enumerate(turn)
                ]
        return [assistant_message("Done")]

    return ScriptedModel([ModelStep(responder=reply)] * 9)


def plain(*turns, name="billing", tools=TOOLS, functions=(), **more):
    tools = [function_tool(each, strict_mode=False) for each in functions] or tools
    return Agent(name=name, model=model(*turns, name=name), tools=list(tools), **more)


def heard(result):
    outputs = [item.output for item in result.new_items if item.type == "tool_call_output_item"]
    return None if result.interruptions else outputs


async def finish(agent):
    return heard(await Runner.run(agent, ASKED, run_config=RunConfig(group_id="chat-7")))


async def arun(*turns, client=client, functions=(), **options):
    return await finish(reviewed(plain(*turns, functions=functions), client, **options))


def run(*turns, **options):
    return asyncio.run(arun(*turns, **options))


def pause(folder, turn, make=plain, **options):
    with Pauses() as pauses:
        result = asyncio.run(Runner.run(reviewed(make(turn, **options), client), ASKED))
    assert result.interruptions
    (folder / "run").write_text(pauses.save(result.to_state()))


def resume(folder, make=plain, **options):
    async def go_on(agent):
        with Pauses() as pauses:
            state = await pauses.restore(agent, (folder / "run").read_text())
            return heard(await Runner.run(agent, state))

    return asyncio.run(go_on(reviewed(make(**options), client)))


def check_approving_the_state_by_hand_approves_nothing():
    agent = reviewed(plain([REFUND]), client)
    with Pauses():
        saved = asyncio.run(Runner.run(agent, ASKED)).to_state().to_string()
    reviewer.clear()
    state = asyncio.run(RunState.from_string(agent, saved))
    state.approve(state.get_interruptions()[0])

    with reviewer.deciding("reject", reason="No"):
        equal(heard(asyncio.run(Runner.run(agent, state))), [REJECTED])


def check_handoffs_clones_and_later_tools_are_reviewed():
    def chosen_late(target):
        async def choose(context, arguments):
            return target

        made = handoff(plain(tools=[]))
        made.on_invoke_handoff = choose
        return made

    for wrap in (lambda agent: agent, handoff, chosen_late):
        front = reviewed(plain([("transfer_to_billing", {})], name="front"), client).clone()
        front.handoffs = [wrap(plain([REFUND]))]
        with reviewer.deciding("reject", reason="No"):
            equal(asyncio.run(finish(front)), [REJECTED])


def delegating(turn=(REFUND,)):
    helper = plain(turn, name="helper").as_tool("look_up", "Ask the helper")
    return plain([("look_up", {"input": ASKED})], tools=[helper])


def check_an_agent_used_as_a_tool_is_reviewed_with_its_tools():
    before = len(reviewer.actions())
    with reviewer.deciding(edit={"amount": 5}):
        asyncio.run(finish(reviewed(delegating(), client)))

    equal([row["tool"] for row in reviewer.actions()[before:]], ["look_up", "refund"])
    equal(ran, [["A1", 5, "USD"]])


def check_an_agent_used_as_a_tool_can_pause():
    before = len(reviewer.actions())
    pause(folder := checks.new_folder(), [REFUND], delegating)
    equal(resume(folder, delegating), None)
    reviewer.decide(edit={"amount": 5})

    equal((resume(folder, delegating), ran), (["Done"], [["A1", 5, "USD"]]))
    equal(len(reviewer.actions()), before + 2)


def check_an_earlier_state_does_not_take_a_paused_agent_for_finished():
    def asking(turn=()):
        helper = plain([REFUND], name="helper").as_tool("ask", "Ask the helper")
        return plain([("ask", {"input": ASKED})], tools=[helper])

    pause(folder := checks.new_folder(), [], asking)
    reviewer.decide()
    equal(resume(folder, asking), None)

    (text,) = resume(folder, asking)
    assert text.startswith("It started, and paused for a review."), text


def check_an_edit_must_pass_the_tools_guardrails():
    @tool_input_guardrail
    def capped(data):
        if "5000" in data.context.tool_arguments:
            return ToolGuardrailFunctionOutput.reject_content("Over the cap")
        return ToolGuardrailFunctionOutput.allow()

    tools = [function_tool(checks.refund, tool_input_guardrails=[capped])]
    with reviewer.deciding(edit={"amount": 5000}):
        (text,) = asyncio.run(finish(reviewed(plain([REFUND], tools=tools), client)))

    assert text.endswith("does not fit the tool: Over the cap."), text
    equal(ran, [])


def check_mcp_tools_are_reviewed_in_a_streamed_run():
    async def wire():
        program = {
            "command": sys.executable,
            "args": [str(Path(__file__).with_name("mcp_bank.py"))],
        }
        async with MCPServerStdio(program, client_session_timeout_seconds=60) as server:
            agent = reviewed(plain([("wire", {"amount": 9})], mcp_servers=[server]), client)
            result = Runner.run_streamed(agent, ASKED)
            async for _ in result.stream_events():
                pass
            return str(heard(result))

    with reviewer.deciding(edit={"amount": 3}) as review:
        text = asyncio.run(wire())

    assert "Wired 3" in text, text
    assert "A reviewer changed amount" in text, text
    equal(review.result()["context"]["messages"][-1]["name"], "wire")


def check_a_tools_own_settings_and_the_agents_hooks_still_apply():
    class Hooks(AgentHooks):
        async def on_tool_end(self, context, agent, tool, result):
            ran.append(result)

    @function_tool(timeout=0.3)
    async def wait() -> str:
        await asyncio.Event().wait()

    def decide_late():
        review = reviewer.next_review()
        time.sleep(0.5)  # the tool's own time limit must not cover the review
        reviewer.decide(review=review)

    with reviewer.meanwhile(decide_late):
        asyncio.run(finish(reviewed(plain([("wait", {})], tools=[wait], hooks=Hooks()), client)))
    equal(ran, ["Tool 'wait' timed out after 0.3 seconds."])
    reviewer.last_action("failed")

    async def never(*_):
        return False

    # The SDK asks regardless when a default would be added to the arguments.
    tools = [function_tool(checks.refund, needs_approval=never)]
    equal(asyncio.run(finish(reviewed(plain([REFUND], tools=tools), client))), None)


def check_a_refusal_is_not_held_to_the_output_schema():
    class Receipt(BaseModel):
        paid: bool

    @function_tool(output_type=Receipt)
    def refund(order: str, amount: float) -> Receipt:
        return Receipt(paid=True)

    with reviewer.deciding("reject", reason="No"):
        equal(asyncio.run(finish(reviewed(plain([REFUND], tools=[refund]), client))), [REJECTED])


def check_a_providers_tool_is_refused():
    with raises(UnreviewableTool, "unreviewed=['web_search']"):
        reviewed(plain(handoffs=[plain(name="web", tools=[WebSearchTool()])]), client)
    agent = reviewed(plain(tools=[WebSearchTool()]), client, unreviewed=["web_search"])
    equal(asyncio.run(finish(agent)), [])


def check_the_manual():
    names = checks.run_manual("OpenAI Agents", model=model([REFUND]), tools=TOOLS)
    saved = asyncio.run(names["start"]())
    reviewer.decide()
    equal(heard(asyncio.run(names["resume"](saved))), ["Refunded 240 USD"])


if __name__ == "__main__":
    checks.serve(sys.modules[__name__])
