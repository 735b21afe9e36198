"""No route is a way round the gate."""

import httpx
import pytest

from tests.protocol.rig import APPROVE, PROJECT, Chat, calling, client_of, said, saying


@pytest.fixture
def served(embedded):
    return embedded


def refused(status, match):
    return pytest.raises(
        httpx.HTTPStatusError, match=match, check=lambda e: e.response.status_code == status
    )


@pytest.mark.parametrize("reply", [APPROVE, "yes", True, [{"type": "accept"}], "by id"])
@pytest.mark.parametrize("agent", ["support", "approving"])
def test_an_application_never_approves(app, ledger, agent, reply):
    chat = Chat(app, agent)
    (waiting,) = chat.wait(calling("refund", ledger.args(amount=240)))["__interrupt__"]

    with refused(403, "waits for a supervisor"):
        chat.resume({waiting["id"]: APPROVE} if reply == "by id" else reply)

    assert (chat.status, ledger.lines()) == ("interrupted", [])


def test_it_answers_no_question_that_is_for_a_supervisor_and_passes_no_breakpoint(app, ledger):
    asking, stopping = Chat(app, "asking"), Chat(app, "stopping")
    (waiting,) = asking.wait(ledger.args(asks=["Is this fraud?"]))["__interrupt__"]
    stopping.wait(ledger.args())

    assert "fraud" not in str(waiting)
    with refused(403, "cannot decide"):
        asking.resume("no")
    with refused(403, "cannot decide"):
        stopping.wait()
    assert ledger.lines() == []


def test_a_reviewer_passes_a_breakpoint(reviewer, ledger):
    chat = Chat(reviewer, "stopping")
    chat.wait(ledger.args())
    assert (chat.state["next"], ledger.lines()) == (["act"], [])

    chat.wait()

    assert (chat.status, len(ledger.lines())) == ("idle", 1)


def test_a_reviewers_resume_is_their_decision_on_each_call(served, reviewer, ledger):
    chat = Chat(reviewer, "mailing")
    calls = [ledger.args(to=name) for name in ("ana", "ben", "cy")]
    (asked,) = chat.wait(calling("send", *calls))["__interrupt__"]
    edit = {"type": "edit", "edited_action": {"name": "send", "args": ledger.args(to="bea")}}

    assert [call["args"] for call in asked["value"]["action_requests"]] == calls
    with refused(422, "one for each call"):
        chat.resume(APPROVE)
    with refused(422, "args.to"):
        unfit = edit | {"edited_action": {"name": "send", "args": ledger.args(to=[])}}
        chat.resume({"decisions": [{"type": "approve"}, unfit, {"type": "reject"}]})
    assert len(served.open_reviews(chat.run)) == 3
    chat.resume({"decisions": [{"type": "approve"}, edit, {"type": "reject"}]})

    assert sorted(line["to"] for line in ledger.lines()) == ["ana", "bea"]
    reviews = served.get("/reviews", run=chat.run).json()["items"]
    assert [review["status"] for review in reviews] == ["approved", "approved", "rejected"]


def test_parallel_calls_are_listed_as_the_model_made_them(reviewer, ledger):
    chat, amounts = Chat(reviewer, "support"), [50, "20", 40, 10, 60, 30]

    (asked,) = chat.wait(calling("refund", *(ledger.args(amount=a) for a in amounts)))[
        "__interrupt__"
    ]

    assert [call["args"]["amount"] for call in asked["value"]["action_requests"]] == [
        *map(int, amounts)
    ]


def test_a_resume_meets_the_policys_demands(served, reviewer, ledger):
    chat = Chat(reviewer, "support")
    chat.wait(calling("refund", ledger.args(amount=5000)))

    with refused(422, "Confirm that you approve"):
        chat.resume({"decisions": [{"type": "approve"}]})
    (waiting,) = chat.resume(APPROVE)["__interrupt__"]
    assert (waiting["value"]["type"], ledger.lines()) == ("waiting_for_review", [])
    served.decide(served.wait_for_review(chat.run), user="finance1")

    assert said(reviewer.runs.join(chat.id, chat.run))[-1] == "Result: Refunded 5000"


def test_an_approval_that_comes_twice_does_not_pass_the_next_call(reviewer, ledger):
    chat, call = Chat(reviewer, "asking"), {"action": "pay", "args": {"amount": 5}}
    request = {"action_request": call, "config": {"allow_accept": True, "allow_ignore": True}}
    (first,) = chat.wait(ledger.args(asks=[[request], [request]]))["__interrupt__"]
    accept = [{"type": "accept", "args": None}]

    assert first["value"][0]["action_request"] == call
    (second,) = chat.resume(accept)["__interrupt__"]
    with refused(409, "say which interrupt"):
        chat.resume(accept)
    with refused(409, "say which interrupt"):
        chat.resume(accept, checkpoint=chat.state["checkpoint"])
    with refused(409, "has been decided"):
        chat.resume({first["id"]: accept})
    heard = chat.resume({second["id"]: [{"type": "ignore"}]})["heard"]

    assert [reply["type"] for (reply,) in heard] == ["accept", "ignore"]


def test_nor_is_it_taken_for_the_answer_to_a_question(reviewer, ledger):
    chat, call = Chat(reviewer, "asking"), {"type": "tool_approval", "name": "pay", "args": {}}
    chat.wait(ledger.args(asks=[call, "Delete it all?"]))
    chat.resume(APPROVE)

    with refused(409, "say which interrupt"):
        chat.resume(APPROVE)


def test_parallel_questions_are_answered_by_id(reviewer, ledger):
    chat = Chat(reviewer, "side_by_side")
    ids = {each["value"]: each["id"] for each in chat.wait(ledger.args())["__interrupt__"]}

    with refused(422, "Several interrupts"):
        chat.resume("a")
    (left,) = chat.resume({ids["Right?"]: "b"})["__interrupt__"]

    assert left["id"] == ids["Left?"]
    assert chat.resume("a")["heard"] == ["a", "b"]


def test_updates_jumps_and_other_settings_are_refused(reviewer, ledger):
    chat = Chat(reviewer, "support")
    chat.wait(calling("refund", ledger.args(amount=240)), context={"shop": "a"})

    with refused(405, "skip or repeat"):
        reviewer.threads.update_state(chat.id, {"messages": []}, as_node="tools")
    with refused(405, "repeat a reviewed"):
        reviewer.threads.copy(chat.id)
    for command in ({"goto": "model"}, {"resume": APPROVE, "update": {"messages": []}}):
        with refused(422, "skip or repeat"):
            chat.wait(command=command)
    with refused(422, "skip or repeat"):
        reviewer.threads.create(supersteps=[{"updates": [{"values": {}, "as_node": "model"}]}])
    with refused(422, "so a caller cannot"):
        Chat(reviewer, "chat").wait(saying("Hi"), config={"configurable": {"checkpoint_id": "1"}})
    with refused(422, "keeps the one that it began with"):
        chat.resume(APPROVE, context={"shop": "b"})
    with refused(409, "still waiting"):
        chat.wait(saying("say Never mind"))
    with refused(422, "not at a breakpoint"):
        chat.wait()
    assert ledger.lines() == []

    chat.resume(APPROVE, context={"shop": "a"})
    assert ledger.lines() == [{"amount": 240}]


@pytest.mark.parametrize("agent", ["support", "booking"])
def test_no_fork_goes_back_over_a_review(reviewer, ledger, agent):
    chat = Chat(reviewer, agent)
    chat.wait(calling("refund", ledger.args(amount=240)))
    paused = chat.state["checkpoint"]
    with refused(409, "gone on since|skip"):
        chat.resume(APPROVE, checkpoint=reviewer.threads.get_history(chat.id)[1]["checkpoint"])
    chat.resume(APPROVE if agent == "support" else "Oslo", checkpoint=paused)
    effects, (_, *earlier) = ledger.lines(), reviewer.threads.get_history(chat.id)

    for checkpoint in [paused, *(state["checkpoint"] for state in earlier)]:
        if agent == "support" and checkpoint["checkpoint_id"] > paused["checkpoint_id"]:
            continue  # only the model's reply comes after it
        for input in (None, saying("say Again")):
            with refused(409, "could skip|not kept"):
                chat.wait(input, checkpoint=checkpoint)
    assert ledger.lines() == effects


def test_an_account_sees_only_its_own_threads(served, app, reviewer):
    chat = Chat(app, "chat", metadata={"topic": "private"})
    chat.wait(saying("say Hello"))
    by_api = served.wait_for_run(served.start_run("chat", saying("say Hi")), "completed")["thread"]
    own, run = Chat(reviewer, "chat"), chat.run

    for thread in (chat.id, by_api):
        for ask in (
            reviewer.threads.get,
            reviewer.threads.get_state,
            reviewer.threads.get_history,
            reviewer.runs.list,
            lambda id: reviewer.threads.update(id, metadata={"a": 1}),
            lambda id: reviewer.runs.wait(id, "chat", input=saying("say Hi")),
            lambda id: reviewer.runs.cancel(id, run),
            lambda id: list(reviewer.runs.join_stream(id, run)),
            lambda _: reviewer.runs.join(own.id, run),
        ):
            with refused(404, "no such"):
                ask(thread)
        with refused(409, "already a thread"):
            reviewer.threads.create(thread_id=thread, if_exists="do_nothing")
        with refused(409, "already a thread"):
            reviewer.runs.create(thread, "chat", input=saying("Hi"), if_not_exists="create")
    assert reviewer.threads.search(metadata={"topic": "private"}) == []
    assert said(app.threads.get(by_api)["values"]) == ["say Hi", "Hi"]


def test_a_stream_ends_when_its_token_is_revoked(served, ledger):
    add = "from approvals.accounts.users import *; from django.db import transaction\n"
    add += (
        "with transaction.atomic(): print(issue_token(add_user('gone', 'agent', actor='t'), 't'))"
    )
    served.tokens["gone"] = served.shell(add).strip()
    chat = Chat(client_of(served, "gone"), "support")
    chat.wait(calling("refund", ledger.args(amount=240)))
    joined = chat.client.runs.join_stream(chat.id, chat.run)
    next(joined)

    served.shell(
        "from approvals.models import User\n"
        "User.objects.filter(username='gone').update(is_active=False)"
    )

    with refused(401, "API token"):
        list(joined)


def test_another_teams_agent_and_ones_past_threads_with_it_are_out_of_reach(site):
    site.env["HITL_AGENTS"] = str(PROJECT / "langgraph.json")
    outsider, member = client_of(site.start(), "reviewer"), client_of(site, "finance1")
    before = Chat(outsider, "chat")
    before.wait(saying("say Hello"))
    site.hitl("adduser", "auditor", "--role", "auditor")
    site.tokens["auditor"] = site.hitl("token", "auditor").stdout.strip()

    (site.folder / "policy.yaml").write_text("agents: {chat: {groups: [finance]}}")
    site.hitl("policy", "import", "policy.yaml")

    assert said(Chat(member, "chat").wait(saying("say Hi"))) == ["say Hi", "Hi"]
    assert outsider.assistants.search(graph_id="chat") == outsider.threads.search() == []
    with refused(404, "no such"):
        outsider.threads.get_state(before.id)
    with refused(403, "none of the groups"):
        Chat(outsider, "chat").wait(saying("say Hi"))
    with refused(403, "An auditor"):
        Chat(client_of(site, "auditor"), "support")
