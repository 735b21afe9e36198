"""Whose items a graph sees, and what it can do with them."""

import asyncio
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
import time_machine
from django.conf import settings
from langgraph.config import get_store
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore

from agents.storage import databases
from agents.storage.store.expiry import delete_expired
from approvals.core.locks import LeaseLost
from tests.agents.kit import final_state, in_a_row, returning

pytestmark = pytest.mark.usefixtures("store_tables")

NOTES = ("notes",)
WORDS = ("tea", "dog", "train")
jobs = []


def graph_with(store=None):
    return returning(lambda: jobs.pop()(get_store()), store=store)


@pytest.fixture
def within(desk):
    """`within(agent, job)` is what `job(store)` returns in a run of that agent."""

    def run(agent, job):
        found = []
        jobs[:] = [lambda store: found.append(job(store))]
        final_state(desk, desk.start(agent))
        return found[0]

    return run


def put(key, value=None, **more):
    return lambda store: store.put(NOTES, key, value or {"text": key}, **more)


def keys(store):
    return sorted(item.key for item in store.search((), limit=100))


def value_of(key):
    return lambda store: (item := store.get(NOTES, key)) and item.value


def count_words(texts):
    return [[float(text.count(word)) for word in WORDS] for text in texts]


async def count_words_async(texts):
    return count_words(texts)


def count_backwards(texts):
    return [vector[::-1] for vector in count_words(texts)]


def indexed():
    return InMemoryStore(index={"dims": 3, "embed": count_words})


def nearest(query):
    return lambda store: store.search(NOTES, query=query, limit=1)[0].key


def deploy(desk, **stores):
    """As after a restart: only these agents, in this order."""
    desk.graphs.clear()
    for name, store in stores.items():
        desk.add_agent(graph_with(store), name)


def test_one_object_is_shared_and_separate_objects_are_not(desk, within):
    one = InMemoryStore()
    deploy(desk, a=one, b=one, c=InMemoryStore(), d=None, e=None)
    for agent in "acd":
        within(agent, put(agent))

    assert [within(agent, keys) for agent in "abcde"] == [["a"], ["a"], ["c"], ["d"], ["d"]]


def test_items_stay_with_their_object_whatever_is_listed_and_in_whatever_order(desk, within):
    deploy(desk, b=(one := InMemoryStore()), c=one, d=InMemoryStore())
    for agent in "bcd":
        within(agent, put(agent))

    deploy(desk, d=InMemoryStore(), c=(one := InMemoryStore()), b=one, a=one)
    assert [within(agent, keys) for agent in "ad"] == [["b", "c"], ["d"]]

    deploy(desk, a=InMemoryStore())
    assert within("a", keys) == ["b", "c"]


def test_an_agent_that_no_run_has_loaded_yet_is_known_to_share(desk, within, monkeypatch):
    deploy(desk, a=InMemoryStore(), b=InMemoryStore())
    within("b", put("b"))
    deploy(desk, a=(one := InMemoryStore()))
    monkeypatch.setitem(globals(), "unloaded", graph_with(one))
    graphs = desk.graphs | {"b": f"{__name__}:unloaded", "broken": "./missing.py:graph"}
    desk.manifest.write_text(json.dumps({"graphs": graphs}))

    assert within("a", keys) == ["b"]


def test_agents_that_share_overwrite_and_delete_each_others_items(desk, within):
    deploy(desk, a=(one := InMemoryStore()), b=one)
    within("a", put("drink", {"is": "tea"}))
    within("b", put("drink", {"is": "milk"}))
    assert within("a", value_of("drink")) == {"is": "milk"}

    within("a", lambda store: store.delete(NOTES, "drink"))

    assert within("b", keys) == []


def test_agents_that_stop_sharing_keep_what_each_wrote(desk, within):
    deploy(desk, a=(one := InMemoryStore()), b=one)
    for agent in "ab":
        within(agent, put(agent))

    deploy(desk, a=InMemoryStore(), b=InMemoryStore())

    assert [within(agent, keys) for agent in "ab"] == [["a"], ["b"]]


@pytest.mark.parametrize("outer", [lambda: None, InMemoryStore], ids=["none", "its own"])
def test_a_subgraph_uses_its_parents_store_as_it_does_in_langgraph(desk, outer):
    def writer(name):
        def write(state):
            get_store().put(NOTES, name, {})
            return {"result": state.get("result", {}) | {name: keys(get_store())}}

        return name, write

    def build():
        apart = in_a_row(writer("apart"), store=InMemoryStore())
        parts = [writer("top"), ("own", apart), ("plain", in_a_row(writer("inner")))]
        return in_a_row(*parts, store=outer())

    _, again = (final_state(desk, desk.start(build()))["result"] for _ in range(2))

    assert again == {name: ["apart", "inner", "top"] for name in ("top", "apart", "inner")}


def test_a_node_may_use_the_store_object_itself(desk, within):
    deploy(desk, a=(before := InMemoryStore()))
    within("a", lambda _: before.put(NOTES, "direct", {}))
    within("a", put("given"))

    deploy(desk, a=(after := InMemoryStore()))

    assert within("a", lambda _: keys(after)) == ["direct", "given"]
    assert len(within("a", lambda _: asyncio.run(after.asearch(NOTES)))) == 2
    assert keys(before) == keys(after) == []


def test_a_store_of_another_kind_is_left_alone(desk, within):
    class Own(InMemoryStore):
        pass

    deploy(desk, a=(own := Own()))
    within("a", put("kept"))

    assert keys(own) == ["kept"]


def test_starting_items_follow_the_code_until_a_run_changes_them(desk, within):
    def start_with(version):
        store = InMemoryStore()
        for key in ("deleted", "edited", "left"):
            store.put(NOTES, key, {"version": version})
        store.put(("random",), str(uuid4()), {})
        store.put(("emptied",), "only", {})
        deploy(desk, a=store)

    start_with(1)
    within("a", lambda store: [store.delete(NOTES, "deleted"), store.delete(("emptied",), "only")])
    within("a", put("edited", {"version": "mine"}))
    start_with(2)

    values = [within("a", value_of(key)) for key in ("deleted", "edited", "left")]
    assert values == [None, {"version": "mine"}, {"version": 2}]
    assert len(within("a", keys)) == 3
    assert within("a", lambda store: store.list_namespaces()) == [NOTES, ("random",)]


def test_a_store_is_of_no_use_once_its_run_has_stopped(desk, within):
    deploy(desk, a=None)
    left_behind = within("a", lambda store: store)

    with pytest.raises(LeaseLost, match="is completed"):
        left_behind.put(NOTES, "late", {})


@pytest.mark.parametrize(
    "value",
    ["Be brief.", ["a", 1], {"at": datetime(2027, 1, 1, tzinfo=UTC), "nul": "\0", "set": {1}}],
    ids=["text", "list", "beyond JSON"],
)
def test_a_value_comes_back_as_it_was_put(desk, within, value):
    deploy(desk, a=None)
    within("a", put("key", value))

    assert within("a", value_of("key")) == value
    assert within("a", lambda store: store.search(NOTES)[0].value) == value
    assert within("a", lambda store: store.search(NOTES, filter={"is": "tea"})) == []


def test_any_text_can_name_an_item(desk, within):
    namespace, key = ('é%_\\"', "\ud800"), "a.b\0\ud800"
    deploy(desk, a=None)
    within("a", lambda store: store.put(namespace, key, {}))

    (found,) = within("a", lambda store: store.search(namespace[:1]))

    assert (found.namespace, found.key) == (namespace, key)


def test_it_answers_as_langgraphs_own_store_does(desk, within):
    places = [("u", "1"), ("u", "1", "x"), ("u", "10"), ("u", "1-"), ("U", "1"), ("v", "x")]
    filters = [None, {"n": 2}, {"n": {"$gt": 1, "$lte": 4}}, {"n": {"$ne": 0}}, {"of": {"odd": 1}}]
    listings = [{}, {"prefix": ("u", "*")}, {"suffix": ("x",)}, {"max_depth": 1}, {"offset": 4}]

    def answers(store):
        for n, namespace in enumerate(places):
            store.put(namespace, f"k{n}", {"n": n, "of": {"odd": n % 2}, "tags": [n]})
        searches = [
            sorted(item.key for item in store.search(prefix, filter=wanted))
            for prefix in [(), ("u",), ("u", "1"), ("w",)]
            for wanted in [*filters, {"tags": [1]}]
        ]
        return searches, [store.list_namespaces(**listing) for listing in listings]

    deploy(desk, a=None)

    assert within("a", answers) == answers(InMemoryStore())


def test_a_search_gives_the_latest_first_and_filters_as_release_0_1_did(desk, within):
    deploy(desk, a=None)
    for month in "123":
        within("a", put(month, {"due": f"2027-0{month}", "to": {"city": f"C{month}"}}))
    within("a", put("bare"))

    def found(**how):
        return within("a", lambda store: [item.key for item in store.search(NOTES, **how)])

    assert found(limit=2, offset=1) == ["3", "2"]
    assert found(filter={"due": {"$gt": "2027-01"}}) == ["3", "2"]
    assert found(filter={"to.city": "C1"}) == ["1"]


def test_a_store_with_an_index_keeps_its_items_and_searches_its_starting_ones(desk, within):
    def restart():
        (store := indexed()).put(NOTES, "train", {"text": "train"})
        deploy(desk, a=store)

    restart()
    for key in ("tea", "dog"):
        within("a", put(key))
    restart()

    assert [within("a", nearest(word)) for word in WORDS] == list(WORDS)


def use_index(desk, embed="count_words", **more):
    desk.sections = {"store": {"index": {"embed": f"{__name__}:{embed}", "dims": 3} | more}}


@pytest.mark.parametrize("embed", ["count_words", "count_words_async"])
@pytest.mark.parametrize("store", [lambda: None, InMemoryStore], ids=["none", "in memory"])
def test_the_index_in_the_manifest_ranks_by_the_fields_that_it_names(desk, within, store, embed):
    use_index(desk, embed, fields=["text"])
    deploy(desk, a=store())
    within("a", put("pet", {"text": "dog", "aside": "tea tea"}))
    within("a", put("both", {"text": "tea", "other": "tea dog"}, index=["other"]))
    within("a", put("plain", "tea"))
    within("a", put("hidden", {"text": "tea"}, index=False))

    for search in (
        lambda store: store.search(NOTES, query="tea"),
        lambda store: asyncio.run(store.asearch(NOTES, query="tea")),
    ):
        ranked = [(item.key, item.score and round(item.score, 2)) for item in within("a", search)]
        assert ranked == [("plain", 1), ("both", 0.71), ("pet", 0), ("hidden", None)]


def test_items_from_before_an_index_or_under_another_model_are_found(desk, within):
    def restart():
        (store := InMemoryStore()).put(NOTES, "dog", {"text": "dog"})
        deploy(desk, a=store)

    restart()
    for key in ("tea", "train"):
        within("a", put(key))

    for embed in ("count_words", "count_backwards"):
        use_index(desk, embed)
        restart()
        assert [within("a", nearest(word)) for word in WORDS] == list(WORDS)


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        ({"dims": 5}, "has dims 5, but its model gave 3 numbers"),
        ({"embed": "absent"}, "store.index.embed in langgraph.json cannot be loaded"),
    ],
)
def test_a_wrong_index_is_named(desk, index, cause):
    use_index(desk, **index)
    jobs[:] = [put("tea")]

    assert cause in desk.start(graph_with()).error


@pytest.fixture
def clock():
    with time_machine.travel(datetime.now(UTC)) as traveller:
        yield lambda minutes: traveller.shift(timedelta(minutes=minutes))


@pytest.mark.parametrize(("refresh", "left"), [(True, ["kept", "read"]), (False, ["kept"])])
def test_an_item_expires_unless_reading_renews_it(desk, within, clock, refresh, left):
    desk.sections = {"store": {"ttl": {"default_ttl": 10, "refresh_on_read": refresh}}}
    deploy(desk, a=InMemoryStore())
    for job in (put("read"), put("unread"), put("kept", ttl=None), put("brief", ttl=0.5)):
        within("a", job)

    clock(6)
    assert [within("a", value_of(key)) for key in ("read", "brief")] == [{"text": "read"}, None]
    clock(6)

    assert within("a", keys) == left


def test_expired_items_are_deleted(desk, within, clock, store_tables):
    deploy(desk, a=None)
    for job in (put("brief", ttl=1), put("long", ttl=60)):
        within("a", job)
    clock(2)

    assert delete_expired() == 300

    with store_tables.session() as session:
        assert session.execute("SELECT key FROM hitl_store_items") == [("long",)]


@pytest.fixture
def upgrade(store_tables):
    """Release 0.1 wrote through LangGraph's own stores."""

    def fill(store):
        store.setup()
        store.put(NOTES, "tea", {"text": "tea"})
        store.put(("users", "ann"), "dog", {"text": "dog"}, ttl=60)
        store.put(NOTES, "expired", {}, ttl=-1)

    def run():
        with store_tables.session() as session:
            session.execute("DROP TABLE IF EXISTS store_migrations")
        if session.is_sqlite:
            file = settings.HITL_DATA_DIR / "store.sqlite3"
            with closing(sqlite3.connect(file, isolation_level=None)) as opened:
                fill(SqliteStore(opened))
        else:
            fill(PostgresStore(session.connection))
        databases.set_up_checkpoints()

    return run


def test_each_agent_keeps_what_release_0_1_stored_and_goes_its_own_way(desk, within, upgrade):
    deploy(desk, a=InMemoryStore(), b=InMemoryStore(), c=None)
    upgrade()

    within("a", lambda store: store.delete(NOTES, "tea"))
    within("b", put("new"))
    deploy(desk, c=None, b=InMemoryStore(), a=InMemoryStore())
    databases.set_up_checkpoints()

    assert [within(a, keys) for a in "abc"] == [["dog"], ["dog", "new", "tea"], ["dog", "tea"]]


def test_those_items_go_to_no_agent_that_never_had_them(desk, within, upgrade):
    deploy(desk, had_its_own=indexed())
    upgrade()
    deploy(desk, had_its_own=indexed(), added=InMemoryStore())
    databases.set_up_checkpoints()

    assert [within(agent, keys) for agent in ("had_its_own", "added")] == [[], []]


def test_those_items_can_be_searched_by_meaning_and_still_expire(desk, within, upgrade, clock):
    use_index(desk)
    deploy(desk, a=None)
    upgrade()

    best = within("a", lambda store: store.search((), query="dog"))[0]
    clock(61)

    assert (best.namespace, best.value, best.score) == (("users", "ann"), {"text": "dog"}, 1)
    assert within("a", keys) == ["tea"]


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (put("a", ttl="5"), "ttl is a number of minutes"),
        (lambda store: store.search(NOTES, limit=-1), "cannot be negative"),
    ],
)
def test_a_number_that_makes_no_sense_is_refused(desk, job, cause):
    jobs[:] = [job]

    assert cause in desk.start(graph_with()).error
