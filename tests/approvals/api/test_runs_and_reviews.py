from uuid import uuid4

import pytest

from approvals.accounts.users import revoke_token
from approvals.models import ApiToken, Decision, Run
from approvals.values.secrets import MASK
from tests.agents.kit import HELLO, agent_calling
from tests.support.api import Api
from tests.support.desk import user
from tests.support.work import call, label, refund


def test_a_run_is_queued_before_any_worker_has_seen_its_agent(app):
    reply = app.post("/runs", {"agent": "caller", "input": refund(), "on_behalf_of": "x"})

    run = Run.objects.get()
    assert reply.status_code == 201
    assert reply.json() == {
        "id": str(run.pk),
        "agent": "caller",
        "thread": str(run.thread),
        "status": "queued",
        "state": {},
        "error": None,
    }


@pytest.mark.parametrize(
    ("body", "field", "cause"),
    [
        ('{"agent": "nobody", "input": {}}', "agent", "no agent named 'nobody'"),
        ('{"agent": "caller",', "body", "line 1, column 20"),
        ('{"agent": "caller", "input": NaN}', "body", "NaN is not a finite number"),
        ('{"agent": "caller", "input": ' + "[" * 9999 + "]" * 9999 + "}", "body", "64 levels"),
        ('{"agent": "caller", "agent": "chat", "input": 1}', "body", "appears twice"),
        ("[]", "body", "must be a JSON object"),
        (b"\xff\xff\xff", "body", "not UTF-8"),
        ('{"agent": "caller"}', "input", "required"),
        ('{"agent": "caller", "input": {}, "thred": 1}', "thred", "not permitted"),
        ('{"agent": "caller", "input": {}, "thread": "x"}', "thread", "UUID"),
        ('{"agent": "caller", "input": {}, "on_behalf_of": "a\\nb"}', "on_behalf_of", "printable"),
    ],
    ids=range(11),
)
def test_a_bad_request_names_its_field_and_cause(app, body, field, cause):
    reply = app.post("/runs", body)

    assert reply.status_code == 422
    assert cause in reply.json()["errors"][field]


def test_a_workflows_input_is_checked_before_a_run_is_made(app, settings, tmp_path):
    (tmp_path / "langgraph.json").write_text('{"graphs": {"sort": "sort.yaml"}}')
    (tmp_path / "sort.yaml").write_text("{state_schema: {ticket: str}, nodes: [{name: a, run: x}]}")
    settings.HITL_AGENTS = tmp_path / "langgraph.json"

    reply = app.post("/runs", {"agent": "sort", "input": {"ticket": 5}})

    assert (reply.status_code, reply.json()["errors"]) == (422, {"input.ticket": "Must be text."})
    assert not Run.objects.exists()
    assert app.post("/runs", {"agent": "sort", "input": {"ticket": "5"}}).status_code == 201


def test_a_wrong_method_is_an_error_like_any_other(app):
    reply = app.get("/actions")

    assert (reply.status_code, reply["Allow"]) == (405, "POST")
    assert reply.json() == {"detail": "This route takes POST, not GET.", "errors": {}}


def test_a_body_saved_with_a_byte_order_mark_is_read(app):
    assert app.post("/runs", '\ufeff{"agent": "chat",\r\n"input": {}}').status_code == 201


def test_an_idempotency_key_makes_one_run_and_fits_one_request(app):
    body, key = {"agent": "caller", "input": refund()}, {"Idempotency-Key": "k"}

    first, second = app.post("/runs", body, **key), app.post("/runs", body, **key)

    assert (second.status_code, second.json()["id"]) == (201, first.json()["id"])
    assert app.post("/runs", body | {"input": {}}, **key).status_code == 409
    assert Run.objects.count() == 1


def test_a_decision_repeated_under_its_key_is_no_conflict(waiting, reviewer):
    path = f"/reviews/{waiting(label()).pk}/decisions"
    body, key = {"verdict": "approve", "version": 1}, {"Idempotency-Key": "k"}

    assert [reviewer.post(path, body, **key).status_code for _ in range(2)] == [201, 201]
    assert reviewer.post(path, body).status_code == 409
    assert Decision.objects.count() == 1


def test_a_review_says_what_will_run_and_why(waiting, reviewer):
    review = waiting(refund(240))

    found = reviewer.get(f"/reviews/{review.pk}").json()

    assert found.pop("expires_at")
    assert (found.pop("earlier"), found.pop("second_opinion")) == ([], None)
    assert found == {
        "id": str(review.pk),
        "run": str(review.run_id),
        "kind": "approval",
        "status": "open",
        "version": 1,
        "tool": "refund",
        "args": refund(240)["args"],
        "payload": None,
        "choices": None,
        "state": refund(240),
        "tier": "full",
        "score": 1.0,
        "reasons": [
            "Costs $240.00",
            "Cannot be undone (assumed)",
            "Affects a few people (assumed)",
        ],
    }


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ({}, 422, "confirm"),
        ({"confirm": "yes"}, 422, "confirm"),
        ({"verdict": "reject"}, 422, "reason"),
        ({"verdict": "maybe"}, 422, "verdict"),
        ({"confirm": True, "args": refund(-1)["args"]}, 422, "args.amount"),
        ({"confirm": True, "args": refund()["args"] | {"tool": "ship"}}, 422, "args.tool"),
        ({"confirm": True, "arg": {}}, 422, "arg"),
        ({"confirm": True, "state": {"unheard_of": 1}}, 422, "state.unheard_of"),
        ({"confirm": True, "version": 2}, 409, None),
    ],
)
def test_a_refused_decision_leaves_the_review_as_it_was(waiting, reviewer, body, status, field):
    reply = reviewer.decide(waiting(refund()), **body)

    assert (reply.status_code, list(reply.json()["errors"])) == (status, [field] if field else [])
    assert not Decision.objects.exists()


def test_null_is_an_answer_and_a_missing_answer_is_not(desk, waiting, reviewer):
    review = waiting({"args": {}}, "asker")

    assert reviewer.decide(review, "answer").status_code == 422
    assert reviewer.decide(review, "answer", answer=None).json()["status"] == "answered"
    assert desk.state(desk.work(review.run))["result"] is None


def test_reviews_are_paged_without_gaps_while_some_are_decided(desk, waiting, reviewer):
    reviews = [waiting(label(str(n))) for n in range(3)]

    first = reviewer.get("/reviews", status="open", limit=2).json()
    desk.decide(reviews[1])
    second = reviewer.client.get(first["next"]).json()

    assert [item["args"]["text"] for item in first["items"] + second["items"]] == ["0", "1", "2"]
    assert second["next"] is None
    assert len(reviewer.get("/reviews", run=reviews[1].run_id).json()["items"]) == 1


def test_an_agents_account_reads_only_its_own_and_never_approves(waiting, app):
    own, other = waiting(label()), waiting(label(), by=user("other", "agent"))

    assert [item["id"] for item in app.get("/reviews").json()["items"]] == [str(own.pk)]
    assert app.get(f"/runs/{other.run_id}").status_code == 404
    assert app.post(f"/runs/{other.run_id}/cancel").status_code == 404
    assert app.decide(own).status_code == 403


def test_cancelling_closes_the_runs_reviews(waiting, app, reviewer):
    review = waiting(label())

    assert app.post(f"/runs/{review.run_id}/cancel").json()["status"] == "cancelled"
    assert reviewer.decide(review).status_code == 409


def test_a_secret_is_masked_and_its_mask_sent_back_keeps_it(desk, waiting, reviewer):
    review = waiting(call("log_in", account="old", password="hunter2!"))
    shown = reviewer.get(f"/reviews/{review.pk}")

    reviewer.decide(review, args=shown.json()["args"] | {"account": "new"})
    desk.work(review.run)

    assert b"hunter2" not in shown.content
    result = reviewer.get(f"/runs/{review.run_id}").json()["state"]["result"]
    assert result == f"new logged in with {MASK}, of 8 characters"


def test_a_missing_or_revoked_token_is_a_401(app, client):
    revoke_token(ApiToken.objects.get(), "test")
    client.force_login(user("reviewer"))

    assert app.get("/reviews").status_code == 401
    assert client.get("/api/v1/reviews").status_code == 401


def test_too_much_and_too_often_are_refused_with_the_limit(app, settings, time_machine):
    time_machine.move_to(0, tick=False)
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE, settings.HITL_REQUESTS_PER_MINUTE = 2**20, 2

    too_big = app.post("/runs", {"agent": "caller", "input": "x" * 2**20})
    replies = [app.get("/reviews") for _ in range(2)]

    assert (too_big.status_code, too_big.json()["detail"]) == (413, "A body may be up to 1 MB.")
    assert [reply.status_code for reply in replies] == [200, 429]
    assert replies[1]["Retry-After"] == "60"


def test_unknown_routes_and_ids_answer_in_json(app):
    for path in ("/nothing", f"/runs/{uuid4()}", f"/reviews/{uuid4()}", "/runs/7"):
        reply = app.get(path)
        assert (reply.status_code, "detail" in reply.json()) == (404, True)


def test_the_api_reference_needs_a_login_or_a_token(app, client):
    assert client.get("/api/v1/docs").status_code == 302
    assert client.get("/api/v1/openapi.json").status_code == 302
    assert "/api/v1/reviews/{id}/decisions" in app.get("/openapi.json").json()["paths"]


def test_a_reviewers_follow_up_leaves_the_thread_with_its_application(desk):
    first = desk.start(agent_calling([]), HELLO)
    desk.start("agent", HELLO, by=user("reviewer"), thread=first.thread)
    body = {"agent": "agent", "input": HELLO, "thread": str(first.thread)}

    assert Api(user("another-app", "agent")).post("/runs", body).status_code == 422
    assert Api(user("app", "agent")).post("/runs", body).status_code == 201
