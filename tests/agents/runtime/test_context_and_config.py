"""What a caller sends with a run, and what the site adds."""

import hashlib
import json
from dataclasses import dataclass
from typing import TypedDict
from uuid import uuid4

import pytest
from deepagents.backends import StoreBackend
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.graph import START, StateGraph
from langgraph.runtime import BaseUser, get_runtime
from langgraph.types import interrupt
from pydantic import BaseModel

from agents.loading.run_options import RunOptions
from agents.runtime.hosted_graph import HostedGraph
from agents.terminal.runs import add_options
from approvals.models import AuditEvent, IdempotentRequest, Run
from approvals.retention.erasing import erase
from tests.agents.kit import (
    HELLO,
    State,
    answer,
    final_state,
    in_a_row,
    killed_at,
    retry,
    returning,
)
from tests.support.api import Api
from tests.support.desk import checkpoints_of, user
from tests.support.pages import open_page

TOKEN = "sk-live-0123456789"


@dataclass
class Shopper:
    shop: str
    user_id: str = "default"
    limit: int = 5


class ShopperModel(BaseModel):
    shop: str
    user_id: str = "default"
    limit: int = 5


class ShopperKeys(TypedDict):
    shop: str


@pytest.fixture
def seen():
    """The `configurable` and the runtime of each call of `look`."""
    return []


@pytest.fixture
def look(seen):
    def look(state):
        seen.append((get_config()["configurable"], get_runtime()))

    return look


def with_context(schema, node):
    return StateGraph(State, context_schema=schema).add_node("only", node).add_edge(START, "only")


def post(account="app", **body):
    role = "reviewer" if account == "reviewer" else "agent"
    return Api(user(account, role)).post("/runs", {"agent": "agent", "input": {}} | body)


@pytest.fixture
def start(desk):
    def start(account="app", **body):
        reply = post(account, **body)
        assert reply.status_code == 201, reply.text
        return desk.work(Run.objects.get(pk=reply.json()["id"]))

    return start


def test_they_outlast_a_pause_a_crash_and_a_retry(desk, start, look, seen):
    failures = [ValueError("Once")]

    def work(state):
        look(state)
        interrupt("Go on?")

    def finish(state):
        look(state)
        if failures:
            raise failures.pop()

    desk.add_agent(with_context(Shopper, work).add_node(finish).add_edge("only", "finish"))
    run = start(context={"shop": "north"}, config={"configurable": {"model": "small"}})
    with killed_at(HostedGraph, "invoke"):
        answer(desk, run, True)
    final_state(desk, retry(desk, desk.work(run)))

    each = [(c["model"], c["shop"], c["run_id"], runtime.context) for c, runtime in seen]
    assert each == [("small", "north", str(run.pk), Shopper("north", "app"))] * len(seen)
    assert len(seen) >= 4


def test_a_graph_and_its_subgraphs_get_the_ids_and_the_user(desk, start, look, seen):
    desk.add_agent(in_a_row(look, ("inner", in_a_row(look))))

    run = start(on_behalf_of="ann")

    assert len(seen) == 2
    for configurable, runtime in seen:
        server, who = runtime.server_info, configurable["langgraph_auth_user"]
        assert configurable["graph_id"] == configurable["assistant_id"] == "agent"
        assert (server.graph_id, server.assistant_id, server.user) == ("agent", "agent", who)
        assert configurable["run_id"] == runtime.execution_info.run_id == str(run.pk)
        assert configurable["thread_id"] == str(run.thread)
        assert (
            configurable["langgraph_auth_user_id"] == who.identity == who["identity"] == "app:ann"
        )
        assert (who.display_name, who.get("account"), who.on_behalf_of) == ("ann", "app", "ann")
        assert isinstance(who, BaseUser)


def test_no_two_users_get_one_id_and_each_id_can_name_a_namespace(desk, start, seen, look):
    def remember(state):
        look(state)
        files = StoreBackend(namespace=lambda runtime: (runtime.server_info.user.identity,))
        return {"result": files.write(f"/{uuid4()}", "A note").error}

    desk.add_agent(with_context(Shopper, remember))
    people = ["", "other", "ann@example.com", "ann@example~2Ecom", "Ann Ærø", "a:b"]
    callers = [(account, person) for account in ("app", "other", "app.eu") for person in people]
    callers.remove(("other", "other"))

    runs = [start(account, on_behalf_of=p, context={"shop": "x"}) for account, p in callers]

    assert {final_state(desk, run)["result"] for run in runs} == {None}
    ids = [configurable.get("user_id", "default") for configurable, _ in seen]
    assert len(set(ids)) == len(callers)
    assert [runtime.context.user_id for _, runtime in seen] == ids


@pytest.mark.parametrize(
    "sent",
    [
        {"context": {"shop": "x", "user_id": "u7"}},
        {"context": {"shop": "x"}, "config": {"configurable": {"user_id": "u7"}}},
        {
            "input": {"shop": "x", "user_id": "typed in"},
            "config": {"configurable": {"user_id": "u7"}},
        },
        {"input": {"shop": "x", "user_id": "u7"}},
    ],
)
def test_a_caller_may_name_its_own_user_id(desk, start, look, seen, sent):
    desk.add_agent(with_context(Shopper, look))

    start(**sent)

    ((configurable, runtime),) = seen
    assert configurable["user_id"] == runtime.context.user_id == "u7"
    assert configurable["langgraph_auth_user_id"] == "app"


def test_a_context_with_a_field_beyond_json_still_gets_the_user(desk, start, look, seen):
    @dataclass
    class WithClient:
        client: InMemorySaver | None = None
        user_id: str = "default"

    desk.add_agent(with_context(WithClient, look))
    start()

    assert seen[0][1].context == WithClient(None, "app")


@pytest.mark.parametrize(
    "key",
    [
        *("thread_id", "run_id", "graph_id", "assistant_id", "checkpoint_id", "checkpoint_ns"),
        *("__pregel_checkpointer", "langgraph_auth_user", "langgraph_auth_user_id", "hitl_run"),
    ],
)
def test_a_caller_cannot_set_a_reserved_key(desk, look, key):
    desk.add_agent(in_a_row(look))

    reply = post(context={key: "x"}, config={"configurable": {key: "x"}})

    assert reply.status_code == 422
    assert reply.json()["errors"].keys() == {f"context.{key}", f"config.configurable.{key}"}
    assert not Run.objects.exists()


def test_nor_can_it_through_the_input(desk, start, look, seen):
    class Ids(TypedDict):
        thread_id: str
        run_id: str
        langgraph_auth_user_id: str

    desk.add_agent(with_context(Ids, look))

    run = start(input={"thread_id": "of an email", "langgraph_auth_user_id": "admin"})

    ((configurable, runtime),) = seen
    assert configurable["thread_id"] == str(run.thread)
    assert (runtime.context["run_id"], runtime.context["langgraph_auth_user_id"]) == (
        str(run.pk),
        "app",
    )


@pytest.mark.parametrize(
    ("sent", "field"),
    [
        ({"context": ["north"]}, "context"),
        ({"config": {"configurable": 1}}, "config.configurable"),
        ({"config": {"user_id": "u7"}}, "config.user_id"),
    ],
)
def test_a_wrong_shape_is_named(desk, sent, field):
    assert post(**sent).json()["errors"].keys() == {field}


def test_given_a_context_the_input_is_not_searched(desk, start, look, seen):
    desk.add_agent(with_context(Shopper, look))

    start(input={"limit": 900, "user_id": "typed in"}, context={"shop": "north"})
    empty = start(input={"shop": "north"}, context={})

    assert [runtime.context for _, runtime in seen] == [Shopper("north", "app", 5)]
    assert empty.error.endswith("context.shop: This is required.")


def test_a_graph_with_no_schema_gets_the_context_as_it_was_sent(desk, start, look, seen):
    desk.add_agent(in_a_row(look))

    start(context={"shop": "north"})

    assert seen[0][1].context == {"shop": "north"}


@pytest.mark.parametrize(
    ("schema", "context", "cause"),
    [
        (Shopper, {"shop": "x", "limit": "plenty"}, "context.limit: Must be a whole number."),
        (Shopper, {"shop": "x", "limt": 1}, "context.limt: There is no such field."),
        (ShopperModel, {"shop": "x", "limit": "plenty"}, "context.limit: Input should be a valid"),
        (ShopperModel, {}, "context.shop: Field required."),
        (ShopperKeys, {"shop": 1}, "context.shop: Must be text."),
    ],
)
def test_a_context_that_does_not_fit_stops_the_run(desk, start, look, seen, schema, context, cause):
    desk.add_agent(with_context(schema, look))

    run = start(context=context)

    assert (run.status, seen) == ("failed", [])
    assert run.error.startswith(f"The context does not fit the graph's context_schema. {cause}")
    assert "plenty" not in run.error


SENT = {
    "on_behalf_of": "ann",
    "context": {"shop": "north", "user_id": "u7"},
    "config": {"configurable": {"model": "small", "crm": {"api_key": TOKEN, "region": "eu"}}},
}


def sent_values(seen):
    return [seen[-1][0].get(key) for key in ("shop", "model", "crm", "user_id")]


AS_SENT = ["north", "small", {"api_key": TOKEN, "region": "eu"}, "u7"]


@pytest.mark.parametrize(
    ("follow_up", "values"),
    [
        ({}, AS_SENT),
        ({"on_behalf_of": "ann"}, AS_SENT),
        ({"config": {"configurable": {"model": "large"}}}, ["north", "large", None, "u7"]),
        ({"context": {}, "config": {"configurable": {}}}, [None, None, None, "app:ann"]),
        ({"on_behalf_of": "bob"}, [None, None, None, "app:bob"]),
        ({"account": "reviewer"}, [None, None, None, "reviewer"]),
    ],
)
def test_only_the_same_caller_inherits_them(desk, start, look, seen, follow_up, values):
    desk.add_agent(in_a_row(look))

    start(thread=start(**SENT).thread, **follow_up)

    assert sent_values(seen) == values


def test_a_follow_up_from_the_dashboard_keeps_all_but_the_identity(desk, start, look, seen):
    desk.add_agent(StateGraph(dict).add_node(look).add_edge(START, "look"))
    run = first = start(input=HELLO, **SENT)
    assert "keeps this run's context" in open_page(first).text

    for _ in range(2):
        open_page(run).press("Send", {"message": "And again"})
        run = desk.work(Run.objects.first())
        assert sent_values(seen) == ["north", "small", {"region": "eu"}, "reviewer"]

    assert start(thread=first.thread).on_behalf_of == "ann"
    assert sent_values(seen) == AS_SENT


def test_a_person_who_follows_up_their_own_run_keeps_everything(desk, start, look, seen):
    desk.add_agent(StateGraph(dict).add_node(look).add_edge(START, "look"))
    first = start("reviewer", input=HELLO, **SENT | {"on_behalf_of": None})

    open_page(first).press("Send", {"message": "And again"})
    desk.work(Run.objects.first())

    assert (len(seen), sent_values(seen)) == (2, AS_SENT)


def test_a_key_that_release_0_1_stored_matches_the_same_request(desk, start, look):
    desk.add_agent(in_a_row(look))
    run, app = start(), user("app")
    body = {"agent": "agent", "input": {}, "on_behalf_of": None, "thread": None}
    digest = hashlib.sha256(json.dumps(["/api/v1/runs", body], sort_keys=True).encode()).hexdigest()
    IdempotentRequest.objects.create(user=app, key="k", digest=digest, result_id=run.pk)

    def again(**more):
        return Api(app).post("/runs", body | more, **{"Idempotency-Key": "k"})

    assert again().json()["id"] == str(run.pk)
    assert again(context={}).status_code == again(config={}).status_code == 409


def test_a_credential_is_shown_nowhere_and_goes_with_a_prune(desk, start):
    def ask(state):
        interrupt(f"Use {get_config()['configurable']['access_token']} for 4096 tokens?")

    def fail(state):
        raise ValueError(f"Refused {get_runtime().context['access_token']}")

    desk.add_agent(in_a_row(ask, fail))
    run = start(context={"access_token": TOKEN, "max_tokens": 4096})
    add_options(run, RunOptions(interrupt_after=["fail"]), user("reviewer"))
    question = open_page(desk.review(run)).text
    run = answer(desk, run, True)

    assert "Use •••••••• for 4096 tokens?" in question
    assert Api(user("app")).get(f"/runs/{run.pk}").json()["error"] == "ValueError: Refused ••••••••"
    assert TOKEN not in open_page(run).text
    assert AuditEvent.objects.get(kind="run.options_set").data == {"interrupt_after": ["fail"]}
    erase([run])
    run.refresh_from_db()
    assert run.options == {}


def test_what_was_sent_stays_out_of_checkpoints(desk, start, look):
    desk.add_agent(in_a_row(look, ("inner", in_a_row(look))))

    run = start(config={"configurable": {"token": TOKEN, "model": TOKEN, "odd": "\ud800\0"}})

    final_state(desk, run)
    stored = [str(metadata) for (metadata,) in checkpoints_of(run, "metadata")]
    assert {str(run.pk) in metadata for metadata in stored} == {True}
    assert TOKEN not in str(stored)


def test_a_graph_with_its_own_thread_takes_each_input_that_a_node_gives_it(desk):
    inner = in_a_row(("note", lambda s: {"log": [s["note"]]}), checkpointer=InMemorySaver())

    def call_twice():
        config = {"configurable": {"thread_id": "its own"}}
        return [inner.invoke({"note": note}, config) for note in "ab"][-1]["log"]

    assert final_state(desk, desk.start(returning(call_twice)))["result"] == ["a", "b"]


def test_each_call_of_a_run_is_traced_under_an_id_of_its_own(desk):
    class Traces(BaseCallbackHandler):
        ids = []

        def on_chain_start(self, *_, run_id, parent_run_id=None, **__):
            self.ids += [] if parent_run_id else [run_id]

    graph = returning(lambda: interrupt("Go on?")).with_config(callbacks=[Traces()])

    answer(desk, desk.start(graph), True)

    assert len(set(Traces.ids)) == len(Traces.ids) >= 2


@pytest.mark.parametrize("field", ["input", "context", "config"])
@pytest.mark.parametrize(
    ("user_id", "status"),
    [("shop~2Eeu:ann", 422), ("shop~2Eeu", 422), ("lead:ann", 422)]
    + [(own, 201) for own in ("app:ann", "lead", "google:7", 7, "\0")],
)
def test_a_user_id_cannot_be_another_accounts_identity(desk, field, user_id, status):
    desk.add_agent(returning(lambda: 1))
    user("shop.eu", "agent"), user("lead")
    sent = {"configurable": {"user_id": user_id}} if field == "config" else {"user_id": user_id}

    reply = Api(user("app", "agent")).post("/runs", {"agent": "agent", "input": {}, field: sent})

    assert reply.status_code == status
