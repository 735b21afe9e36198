import asyncio
import sys
from datetime import date
from decimal import Decimal
from typing import Annotated

import checks
from checks import ASKED, REFUND, client, equal, raises, ran, reviewer
from hitl_client import UnreviewableTool
from hitl_client.pydantic_ai import ReviewCapability
from pydantic import AfterValidator, BaseModel, TypeAdapter
from pydantic_ai import Agent, DeferredToolRequests, FunctionToolset, Tool, ToolApproved
from pydantic_ai.capabilities import AbstractCapability, NativeTool
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.native_tools import WebSearchTool

TOOLS = [checks.refund, checks.look_up]
REQUESTS = TypeAdapter(DeferredToolRequests)


def model(*turns):
    def reply(messages, info):
        turn = [*turns, []][sum(message.kind == "response" for message in messages)]
        calls = [ToolCallPart(n, a, f"{len(messages)}-{i}") for i, (n, a) in enumerate(turn)]
        return ModelResponse(calls or [TextPart("Done")])

    return FunctionModel(reply)


def make(*turns, functions=TOOLS, others=(), client=client, **options):
    capabilities = [ReviewCapability(client, **options), *others]
    outputs = [str, DeferredToolRequests]
    return Agent(model(*turns), tools=functions, capabilities=capabilities, output_type=outputs)


def heard(result):
    parts = [part for message in result.all_messages() for part in message.parts]
    returned = [part.content for part in parts if part.part_kind == "tool-return"]
    return returned if result.output == "Done" else None


async def arun(*turns, **options):
    return heard(await make(*turns, **options).run(ASKED, conversation_id="chat-7"))


def run(*turns, **options):
    return asyncio.run(arun(*turns, **options))


def pause(folder, turn, **options):
    result = asyncio.run(make(turn, durable=True, **options).run(ASKED, conversation_id="chat-7"))
    (folder / "messages").write_bytes(result.all_messages_json())
    (folder / "requests").write_bytes(REQUESTS.dump_json(result.output))


def resume(folder, approvals=None, **options):
    history = ModelMessagesTypeAdapter.validate_json((folder / "messages").read_bytes())
    requests = REQUESTS.validate_json((folder / "requests").read_bytes())
    results = requests.build_results(approvals=approvals, approve_all=True)
    agent = make([], durable=True, **options)
    return heard(asyncio.run(agent.run(message_history=history, deferred_tool_results=results)))


def check_resuming_cannot_change_the_arguments():
    pause(folder := checks.new_folder(), [REFUND])
    reviewer.decide()

    override = ToolApproved(override_args={"order": "A1", "amount": 999})

    equal((resume(folder, {"1-0": override}), ran), (None, []))
    equal(reviewer.next_review()["args"]["amount"], 999)


class Payment(BaseModel):
    amount: Decimal
    due: date


def check_edits_get_the_tools_types():
    def pay(payment: Payment) -> dict:
        ran.append(payment)
        return {"paid": True}

    edit = {"payment": {"amount": "12.50", "due": "2030-01-02"}}
    with reviewer.deciding(edit=edit):
        (text,) = run([("pay", {"amount": 20, "due": "2030-01-01"})], functions=[pay])

    equal(ran, [Payment(amount=Decimal("12.50"), due=date(2030, 1, 2))])
    assert text.startswith('{"paid":true}\n\nA reviewer changed'), text


def check_an_edit_of_a_tools_one_model_sets_no_other_field():
    def update(changes: checks.Changes) -> None:
        ran.append(changes.model_dump(exclude_unset=True))

    with reviewer.deciding(edit={"changes": {"name": "Ada L.", "email": None}}):
        run([("update", {"name": "Ada l"})], functions=[update])

    equal(ran, [{"name": "Ada L."}])


def check_a_validator_cannot_change_what_was_approved():
    def pay(cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)], to: str):
        ran.append([cents, to])

    for edit in ({"to": "Bo"}, {"cents": 150}):
        with reviewer.deciding(edit=edit):
            (text,) = run([("pay", {"cents": 2, "to": "Al"})], functions=[pay])

    equal(ran, [[200, "Bo"]])
    assert "changes cents" in text, text


def check_it_sees_other_capabilities_changes_and_a_runs_own_toolsets():
    class Doubling(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return args | {"amount": args["amount"] * 2}

    agent = make([REFUND], functions=[], others=[Doubling()])
    with reviewer.deciding() as review:
        asyncio.run(agent.run(ASKED, toolsets=[FunctionToolset([Tool(checks.refund)])]))

    equal((review.result()["args"]["amount"], ran), (480, [["A1", 480, "USD"]]))


def check_a_providers_tool_is_refused():
    with raises(UnreviewableTool, "unreviewed=['web_search']"):
        run(others=[NativeTool(WebSearchTool())])
    equal(run(others=[NativeTool(WebSearchTool())], unreviewed=["web_search"]), [])


def check_the_manual():
    names = checks.run_manual("Pydantic AI", model=model([REFUND]), tools=TOOLS)
    equal(heard(names["result"]), ["Refunded 240 USD"])


if __name__ == "__main__":
    checks.serve(sys.modules[__name__])
