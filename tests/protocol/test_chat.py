"""Conversations through the real Python SDK, in both modes."""

import asyncio
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from langgraph_sdk import get_client

from tests.protocol.rig import APPROVE, Chat, calling, interrupts_in, said, saying, text_in
from tests.support.manual import examples
from tests.support.waiting import wait_for


def until_said(stream, text):
    parts = []
    while text_in(parts) != text:
        parts.append(next(stream))
    return parts


@pytest.mark.parametrize("agent", ["chat", "async_chat", "support"])
def test_tokens_come_while_the_model_is_still_writing(app, agent, tmp_path):
    chat = Chat(app, agent)
    stream = chat.stream(saying(f"say Good morning @{tmp_path}/go to you"))

    early = until_said(stream, "Good morning")
    assert chat.status == "busy"
    (tmp_path / "go").touch()
    rest = list(stream)

    assert early[0].data["run_id"] == chat.run
    assert text_in(rest) == " to you"
    assert rest[-1].event == "end"
    assert said(chat.wait(saying("say Again")))[1:] == ["Good morning to you", "say Again", "Again"]


def test_the_async_client_streams_a_run_without_a_thread(served):
    async def talk():
        async with get_client(url=f"{served.url}/langgraph/", api_key=served.tokens["app"]) as app:
            how = {"input": saying("say Hello there"), "stream_mode": "messages-tuple"}
            return [part async for part in app.runs.stream(None, "chat", **how)]

    assert text_in(asyncio.run(talk())) == "Hello there"


def test_the_requester_answers_the_questions_that_the_policy_gives_it(app):
    chat = Chat(app, "support")
    (asked,) = interrupts_in(list(chat.stream(calling("ask_size", {}))))

    assert asked["value"] == {"question": "Which size?", "choices": ["S", "L"]}
    with pytest.raises(httpx.HTTPStatusError, match="Choose one of"):
        chat.resume("XL")
    assert text_in(chat.stream(command={"resume": {asked["id"]: "L"}})) == "Result: L"
    with pytest.raises(httpx.HTTPStatusError, match="no interrupt to resume"):
        chat.resume({asked["id"]: "L"})


def test_a_run_waits_for_a_supervisor_and_is_joined_for_the_rest(served, app, ledger):
    chat = Chat(app, "support")
    (waiting,) = interrupts_in(list(chat.stream(calling("refund", ledger.args(amount=240)))))

    assert waiting["value"]["message"] == "Waiting for a supervisor to review refund."
    assert waiting["value"]["args"]["amount"] == 240
    assert (chat.status, chat.state["interrupts"]) == ("interrupted", [waiting])
    assert app.runs.get(chat.id, chat.run)["status"] == "interrupted"

    with ThreadPoolExecutor() as pool:
        result = pool.submit(app.runs.join, chat.id, chat.run)
        joined = app.runs.join_stream(chat.id, chat.run)
        assert next(joined).event == "metadata"
        served.decide(served.wait_for_review(chat.run))
        rest = list(joined)

        assert text_in(rest) == "Result: Refunded 240"
        assert not interrupts_in(rest)
        assert said(result.result())[-1] == "Result: Refunded 240"
    assert text_in(app.runs.join_stream(chat.id, chat.run)) == "Result: Refunded 240"
    assert ledger.lines() == [{"amount": 240}]


def test_the_manuals_example(served, ledger, capsys):
    exec(*examples("front-ends.md", "python"), names := {})
    (said_first,) = calling("refund", ledger.args(amount=77))["messages"]

    with ThreadPoolExecutor() as pool:
        done = pool.submit(
            names["chat"], served.url, served.tokens["app"], "support", said_first["content"]
        )
        wait_for(lambda: "Waiting for a supervisor" in capsys.readouterr().out)
        served.decide(served.get("/reviews", status="open", limit=1000).json()["items"][-1])
        done.result()

    assert capsys.readouterr().out.endswith("Result: Refunded 77")


def test_joining_does_not_wait_for_the_callers_own_answer(app):
    chat = Chat(app, "booking")
    run = app.runs.create(chat.id, "booking", input=saying("A room"))["run_id"]

    (asked,) = app.runs.join(chat.id, run)["__interrupt__"]

    assert asked["value"] == {"question": "Which city?"}
    assert interrupts_in(list(app.runs.join_stream(chat.id, run))) == [asked]


def test_a_client_that_lost_its_stream_goes_on_after_its_last_event(app, tmp_path):
    chat = Chat(app, "chat")
    with closing(chat.stream(saying(f"say One two @{tmp_path}/go three four"))) as stream:
        last = until_said(stream, "One two")[-1]
    (tmp_path / "go").touch()

    rest = list(app.runs.join_stream(chat.id, chat.run, last_event_id=last.id))

    assert text_in(rest) == " three four"
    assert said([p for p in rest if p.event == "values"][-1].data)[-1] == "One two three four"


def test_one_that_lost_it_before_a_pause_is_told_of_that(app, ledger):
    chat = Chat(app, "support")
    first = next(p for p in list(chat.stream(calling("refund", ledger.args(amount=240)))) if p.id)

    rest = list(app.runs.join_stream(chat.id, chat.run, last_event_id=first.id))

    assert interrupts_in(rest)[0]["value"]["tool"] == "refund"


@pytest.mark.parametrize("how", ["on_disconnect", "cancel", "multitask_strategy"])
def test_a_run_is_cancelled(served, app, how, tmp_path):
    chat, slow = Chat(app, "chat"), saying(f"say One @{tmp_path}/go two")
    stream = chat.stream(slow, on_disconnect="cancel" if how == "on_disconnect" else None)
    until_said(stream, "One")
    run = chat.run

    if how == "on_disconnect":
        stream.close()
    else:
        if how == "cancel":
            app.runs.cancel(chat.id, run, wait=True)
        else:
            app.runs.create(chat.id, "chat", input=saying("say Hi"), multitask_strategy="interrupt")
        assert list(stream)[-1].data["error"] == "RunCancelled"

    served.wait_for_run(run, "cancelled")
    (tmp_path / "go").touch()
    if how == "multitask_strategy":
        assert said(app.runs.join(chat.id, chat.run))[-1] == "Hi"


def test_a_failure_is_reported_and_can_be_retried(app):
    chat = Chat(app, "failing")

    *_, last = chat.stream(saying("Go"))

    assert (last.event, last.data) == ("error", {"error": "ValueError", "message": "No such order"})
    assert (chat.status, chat.state["tasks"][0]["error"]) == ("error", "ValueError: No such order")
    with pytest.raises(Exception, match="ValueError: No such order"):
        chat.wait()
    assert len(app.runs.list(chat.id)) == 1


@pytest.mark.parametrize("modes", [["values", "updates", "messages-tuple"], ["messages"]])
def test_no_secret_is_streamed_though_it_comes_in_pieces(served, reviewer, ledger, modes):
    chat, pin = Chat(reviewer, "support"), "quokka-7391"
    wait_for(lambda: reviewer.assistants.get_schemas("support")["input_schema"], "a worker")
    opening = calling("refund", ledger.args(amount=240, pin=pin))
    first = list(chat.stream(opening, stream_mode=modes))
    second = list(chat.stream(command={"resume": APPROVE}, stream_mode=modes))
    third = list(chat.stream(saying("say Use 4111 1111 1111 1111 now"), stream_mode=modes))

    # The customer's own message is sent back before anything has said that it holds a secret.
    streamed = json.dumps([part.data for part in [*first[2:], *second, *third]])
    again = [
        list(reviewer.runs.join_stream(chat.id, run["run_id"]))
        for run in reviewer.runs.list(chat.id)
    ]
    stored = [chat.state, reviewer.threads.get_history(chat.id), reviewer.runs.list(chat.id), again]
    for piece in ("quo", "okk", "7391", "4111"):
        for shown in (streamed, json.dumps(stored)):
            assert piece not in without_ids(shown)
    assert ledger.lines() == [{"amount": 240, "pin": pin}]


def without_ids(text):
    return re.sub(r"[0-9a-f-]{32,}|[0-9:.T-]{20,}", "", text)


def test_a_reader_that_takes_nothing_holds_up_nothing(served, app):
    chat = Chat(app, "flooding")
    body = json.dumps(
        {"assistant_id": "flooding", "input": {"input": 300}, "stream_mode": "custom"}
    )
    lines = [f"POST /langgraph/threads/{chat.id}/runs/stream HTTP/1.1", "Host: localhost"]
    lines += [f"x-api-key: {served.tokens['app']}", f"Content-Length: {len(body)}"]
    with socket.create_connection(("127.0.0.1", served.port)) as stuck:
        stuck.sendall("\r\n".join([*lines, "", body]).encode())
        served.wait_for_run(wait_for(lambda: app.runs.list(chat.id))[0]["run_id"], "completed")

        parts = app.runs.join_stream(chat.id, chat.run, stream_mode="custom")
        assert sum(part.event == "custom" for part in parts) == 300


def test_past_its_limit_a_stream_gives_only_the_end(app):
    parts = Chat(app, "flooding").stream({"input": 700}, stream_mode=["custom", "values"])

    names = [part.event for part in parts]

    assert 600 < names.count("custom") < 700
    assert names[-2:] == ["values", "end"]


def test_a_graphs_own_client_has_an_applications_rights_whoever_started_it(
    served, reviewer, ledger
):
    def delegated(agent, input, **more):
        how = {"headers": {"HITL-On-Behalf-Of": "ana"}}
        return Chat(reviewer, "delegating").wait({"agent": agent, "input": input, **more}, **how)[
            "got"
        ]

    assert said(delegated("booking", saying("A room"), resume="Oslo"))[-1] == "Booked Oslo"
    refused = delegated("support", calling("refund", ledger.args(amount=240)), resume=APPROVE)

    assert refused["refused"] == 403
    assert reviewer.threads.get(refused["thread"])["status"] == "interrupted"
    assert ledger.lines() == []
