"""Assistants, threads, history and forks, and the errors for all else."""

from uuid import uuid4

import httpx
import pytest
from langgraph_sdk import get_sync_client

from tests.protocol.rig import Chat, calling, client_of, said, saying


def test_assistants_are_the_agents(app):
    (found,) = app.assistants.search(graph_id="chat")

    assert app.assistants.get("Chat") == app.assistants.get(found["assistant_id"]) == found
    assert app.assistants.count() == len(app.assistants.search(limit=100)) > 10
    assert said(app.runs.wait(None, found["assistant_id"], input=saying("say Hi")))[-1] == "Hi"


def test_threads_keep_their_ids_and_are_found_by_their_metadata(app):
    id, team = str(uuid4()), str(uuid4())
    metadata = {"team": team, "user": {"id": 7, "tags": ["a", "b"]}, "odd": "\0 ü"}
    chat, other = Chat(app, "booking", thread_id=id, metadata=metadata), Chat(app, "chat")
    app.threads.update(other.id, metadata={"team": "none"})
    app.threads.update(other.id, metadata={"team": team})
    chat.wait(saying("A room"))

    def found(metadata=(), **how):
        threads = app.threads.search(metadata={"team": team, **dict(metadata)}, **how)
        return [thread["thread_id"] for thread in threads]

    assert (
        app.threads.create(thread_id=id, if_exists="do_nothing")["metadata"].items()
        > metadata.items()
    )
    assert found() == [other.id, id]
    assert found(sort_by="updated_at") == found(sort_order="asc") == [id, other.id]
    assert found(limit=1, offset=1) == found(status="interrupted") == found(ids=[id]) == [id]
    assert found({"graph_id": "booking"}) == found({"user": {"id": 7.0, "tags": ["b"]}}) == [id]
    assert found({"user": {}}) == [id]
    assert found({"user": {"id": "7"}}) == app.threads.search(metadata={"team": "none"}) == []
    assert app.threads.count(metadata={"team": team}, status="idle") == 1
    assert app.threads.search(ids=[id], select=["status"]) == [{"status": "interrupted"}]


def test_a_run_gets_its_context_config_and_person(served, reviewer, ledger):
    chat = Chat(reviewer, "asking")
    config = {"configurable": {"region": "eu", "thread_id": chat.id}, "tags": ["web"]}

    chat.wait(ledger.args(asks=[]), config=config, metadata={"ticket": 5})

    assert ledger.lines()[0]["sent"][0] == "eu"
    assert reviewer.runs.get(chat.id, chat.run)["metadata"] == {"ticket": 5}
    with pytest.raises(Exception, match="Recursion limit of 1 "):
        chat.wait(ledger.args(asks=[]), config={"recursion_limit": 1})


def test_a_request_with_the_same_idempotency_key_makes_one_run(app):
    chat, once = Chat(app, "chat"), {"Idempotency-Key": str(uuid4())}

    assert chat.wait(saying("say Hi"), headers=once) == chat.wait(saying("say Hi"), headers=once)
    assert len(app.runs.list(chat.id)) == 1
    with pytest.raises(httpx.HTTPStatusError, match="a different request"):
        chat.wait(saying("say Bye"), headers=once)


def test_a_conversation_that_is_sent_back_keeps_its_secrets(reviewer, ledger):
    chat, card = Chat(reviewer, "asking"), "4111 1111 1111 1111"
    shown = chat.wait(
        ledger.args(asks=[], heard=[{"id": "1", "card": card}]),
        metadata={"api_key": "sk-12345", "card": card},
    )
    (item,) = shown["heard"]

    with pytest.raises(httpx.HTTPStatusError, match=r"input.heard\[0\].card: It holds a masked"):
        chat.wait({"heard": [item | {"card": f"Mail me {item['card']}"}]})
    chat.wait({"heard": [item | {"seen": True}, item["card"]]})

    _, again, copied = ledger.lines()[-1]["heard"]
    assert (again["card"], copied) == (card, item["card"])
    assert not {card, "sk-12345"} & {*reviewer.runs.list(chat.id)[-1]["metadata"].values()}


def test_a_reply_is_made_again_and_a_message_is_edited(app):
    chat = Chat(app, "chat")
    chat.wait(saying("say One"))
    head, before_reply, before_input = app.threads.get_history(chat.id)

    assert [state["next"] for state in (head, before_reply, before_input)] == [
        [],
        ["reply"],
        ["__start__"],
    ]
    assert head["parent_checkpoint"] == before_reply["checkpoint"]
    assert app.threads.get_state(chat.id, checkpoint=before_reply["checkpoint"]) == before_reply
    assert app.threads.get_history(chat.id, limit=1, before=head["checkpoint"]) == [before_reply]

    again = chat.wait(checkpoint=before_reply["checkpoint"])
    assert said(again) == ["say One", "One"]
    assert again["messages"][1]["id"] != head["values"]["messages"][1]["id"]
    assert said(chat.wait(saying("say Two"), checkpoint=before_input["checkpoint"])) == [
        "say Two",
        "Two",
    ]
    assert said(chat.wait(saying("say Three"), checkpoint=chat.state["checkpoint"]))[1::2] == [
        "Two",
        "Three",
    ]

    with pytest.raises(httpx.HTTPStatusError, match="not kept"):
        chat.wait(saying("say Four"), checkpoint=head["checkpoint"])


def test_every_listed_checkpoint_of_a_long_thread_can_be_forked_from(app):
    for position in (1, -1):
        chat = Chat(app, "support")
        for order in range(4):
            chat.wait(calling("look_up", {"order": str(order)}))
        history = app.threads.get_history(chat.id, limit=100)
        assert 1 < len(history) < 10

        after = chat.wait(saying("say Done"), checkpoint=history[position]["checkpoint"])

        assert said(after) == [*said(history[position]["values"]), "say Done", "Done"]
        assert said(chat.state["values"]) == said(after)


@pytest.mark.parametrize(
    ("ask", "status", "message"),
    [
        (lambda c, t: c.store.get_item(["a"], "b"), 405, "store has no routes"),
        (lambda c, t: c.crons.search(), 405, "no crons"),
        (lambda c, t: c.crons.create_for_thread(t, "chat", schedule="* * * * *"), 405, "no crons"),
        (lambda c, t: c.assistants.create("chat"), 405, "agents in langgraph.json"),
        (lambda c, t: c.assistants.delete("chat"), 405, "agents in langgraph.json"),
        (lambda c, t: c.threads.delete(t), 405, "hitl prune"),
        (lambda c, t: list(c.threads.join_stream(t)), 405, "join its runs"),
        (lambda c, t: c.threads.create(thread_id="order-7"), 422, "thread_id: .*UUID"),
        (lambda c, t: c.threads.create(thread_id=t), 409, "already a thread"),
        (lambda c, t: c.threads.create(metadata={"a": "x" * 70_000}), 422, "64 KB"),
        (lambda c, t: c.threads.update(t, metadata={"a": [*range(501)]}), 422, "500 values"),
        (lambda c, t: c.threads.search(values={"a": 1}), 422, "values: .*not support"),
        (lambda c, t: c.threads.search(limit=5_000), 422, "limit"),
        (lambda c, t: c.threads.get_state(t, checkpoint_id="1"), 404, "not kept"),
        (lambda c, t: c.runs.create(t, "nobody", input={}), 404, "no assistant 'nobody'"),
        (lambda c, t: c.runs.create(str(uuid4()), "chat", input={}), 404, "no such thread"),
        (lambda c, t: c.runs.create(t, "chat"), 422, "For no input, send {}"),
        (lambda c, t: c.runs.create(t, "chat", input={}, stream_mode="events"), 422, "stream_mode"),
        (lambda c, t: c.runs.create(t, "chat", input={}, interrupt_before="*"), 422, "Breakpoints"),
        (lambda c, t: c.runs.create(t, "chat", input={}, webhook="/a"), 422, "admin sets up"),
        (lambda c, t: c.runs.create(t, "chat", input={}, after_seconds=5), 422, "after_seconds"),
        (lambda c, t: c.http.post("/threads", json=[]), 422, "JSON object"),
        (lambda c, t: c.runs.create(t, "chat", input={"a": "x" * 2**24}), 413, "16 MB"),
        (lambda c, t: c.http.get("/nothing"), 404, "no route GET /nothing"),
    ],
)
def test_what_is_not_supported_says_so(embedded, ask, status, message):
    with (
        client_of(embedded) as client,
        pytest.raises(httpx.HTTPStatusError, match=message) as error,
    ):
        ask(client, client.threads.create()["thread_id"])

    assert error.value.response.status_code == status


@pytest.mark.parametrize("path", ["", "/api/v1", "/admin", "/mcp"])
@pytest.mark.parametrize("has_key", [True, False])
def test_a_client_with_the_wrong_address_fails(embedded, path, has_key):
    key = embedded.tokens["app"] if has_key else None
    with get_sync_client(url=embedded.url + path, api_key=key) as lost:
        for ask in (
            lambda: lost.runs.create(None, "chat", input={}),
            lambda: lost.runs.wait(None, "chat", input={}),
            lambda: list(lost.runs.stream(None, "chat", input={})),
            lost.threads.create,
            lost.assistants.search,
        ):
            with pytest.raises(httpx.HTTPStatusError, match=r"followed by /langgraph|valid token"):
                ask()


def test_only_the_listed_origins_may_call_from_a_browser(embedded):
    def allowed(origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        headers["Access-Control-Request-Headers"] = "x-api-key"
        reply = embedded.http.options(f"{embedded.url}/langgraph/threads", headers=headers)
        return reply.headers.get("Access-Control-Allow-Origin")

    assert allowed(listed := embedded.env["HITL_CORS_ORIGINS"]) == listed
    assert allowed("https://elsewhere.example") is None
    assert embedded.http.get(f"{embedded.url}/langgraph/info").is_success
    assert embedded.http.post(f"{embedded.url}/langgraph/threads").status_code == 401


def test_a_request_that_names_a_person_reaches_only_that_persons_threads(served, app):
    def for_(person):
        return client_of(served, headers={"HITL-On-Behalf-Of": person})

    name = str(uuid4())
    with for_(name) as anas, for_("bo") as bos:
        chat, unused, nobodys = Chat(anas, "chat"), Chat(anas, "chat"), Chat(app, "chat")
        for each in (chat, nobodys):
            each.wait(saying("say Hi"))
        by_api = served.wait_for_run(
            served.start_run("chat", saying("say Hi"), on_behalf_of=name), "completed"
        )

        assert anas.threads.get(by_api["thread"]) == app.threads.get(by_api["thread"])
        assert anas.threads.count() == 3
        assert bos.threads.search(ids=[chat.id, unused.id, nobodys.id]) == []
        for id in (chat.id, unused.id, nobodys.id, by_api["thread"]):
            for reach in (bos.threads.get_state, bos.runs.list, bos.threads.get_history):
                with pytest.raises(httpx.HTTPStatusError, match="no such thread"):
                    reach(id)
            with pytest.raises(httpx.HTTPStatusError, match="already a thread"):
                bos.runs.wait(id, "chat", input=saying("say Mine"), if_not_exists="create")


def test_a_persons_name_is_read_as_utf_8(served):
    headers = {"x-api-key": served.tokens["app"], "HITL-On-Behalf-Of": "Zoë".encode()}
    body = {"assistant_id": "chat", "input": saying("say Hi")}

    run = served.http.post(f"{served.url}/langgraph/runs", json=body, headers=headers).json()

    with served.log_in() as browser:
        assert "Zoë" in browser.get(f"/runs/{run['run_id']}/").text


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("langgraph/threads/{}", [""]),
        ("langgraph/threads/{}", ["ana", "bo"]),
        ("api/v1/runs", ["bo"]),
    ],
)
def test_a_persons_name_that_would_not_keep_to_them_is_refused(served, app, path, names):
    headers = [("Authorization", f"Bearer {served.tokens['app']}")]
    headers += [("HITL-On-Behalf-Of", name) for name in names]

    reply = served.http.get(f"{served.url}/{path.format(Chat(app, 'chat').id)}", headers=headers)

    assert (reply.status_code, [*reply.json()["errors"]]) == (422, ["HITL-On-Behalf-Of"])
