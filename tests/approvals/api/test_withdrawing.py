"""What a careful client needs: withdrawal, repeated claims and the reviewer's words."""

from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.core.errors import Conflict
from approvals.core.reviews import teamwork
from approvals.core.reviews.deadlines import pass_deadlines
from approvals.models import Action, Review
from tests.support.api import Api
from tests.support.desk import user


@pytest.fixture
def api(desk):
    return Api(user("app", "agent"))


@pytest.fixture
def path(api):
    call = {"agent": "billing", "tool": "refund", "args": {"amount": 90}}
    return f"/actions/{api.post('/actions', call).json()['id']}"


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_withdrawn_action_can_never_be_claimed(desk, api, path, is_approved):
    if is_approved:
        desk.decide(Review.objects.get())

    first, again = api.post(f"{path}/cancel"), api.post(f"{path}/cancel")

    assert (first.json()["status"], first.json()["reason"]) == (
        "cancelled",
        "The agent withdrew it.",
    )
    assert again.json() == first.json()
    assert not Review.objects.open().exists()
    assert api.post(f"{path}/claim").status_code == 409


def test_a_rejection_stands_and_a_claim_cannot_be_withdrawn(desk, api, path):
    desk.decide(Review.objects.get(), "reject", reason="No.")
    other = api.post("/actions", {"agent": "billing", "tool": "refund", "args": {}}).json()["id"]
    desk.decide(Review.objects.open().get())
    api.post(f"/actions/{other}/claim")

    assert api.post(f"{path}/cancel").json()["status"] == "rejected"
    assert api.post(f"/actions/{other}/cancel").status_code == 409


def test_a_claim_is_repeated_only_under_its_key_and_until_its_outcome(desk, api, path):
    def claim(key):
        return api.post(f"{path}/claim", **{"Idempotency-Key": key})

    assert claim("one").status_code == 409
    desk.decide(Review.objects.get(), args={"amount": 40}, reason="Half.")
    first = claim("one").json()

    assert first["note"] == (
        "A reviewer changed amount from 90 to 40 before this ran. The reviewer adds: Half."
    )
    assert (claim("one").json(), claim("two").status_code) == (first, 409)
    assert Action.objects.get().attempts == 1
    api.post(f"{path}/outcome", {"status": "succeeded"})
    assert claim("one").status_code == 409


def test_a_claim_that_promises_no_report_ends_its_run(desk, api, path):
    desk.decide(Review.objects.get())

    assert api.post(f"{path}/claim?reports=false").json()["status"] == "released"

    run = Action.objects.get().run
    assert (run.status, run.due_at) == ("completed", None)
    assert api.post(f"{path}/claim").status_code == 409


@pytest.mark.parametrize("wait", ["51", "-1", "nan", "soon"])
def test_a_wait_out_of_bounds_is_refused(api, path, wait):
    assert "wait" in api.get(path, wait=wait).json()["errors"]


def test_a_review_lasts_no_longer_than_its_caller_waits(desk, api, time_machine):
    call = {"agent": "billing", "tool": "refund", "args": {}, "timeout": 600}
    path = f"/actions/{api.post('/actions', call).json()['id']}"

    with pytest.raises(Conflict, match="will not wait"):
        teamwork.extend(Review.objects.get().pk, user("lead", "admin"), timedelta(hours=1))
    time_machine.move_to(timezone.now() + timedelta(seconds=601))
    pass_deadlines()

    assert api.get(path).json()["status"] == "expired"


def test_a_key_that_is_taken_names_its_action(api):
    def submit(**more):
        call = {"agent": "billing", "tool": "refund", "args": {}} | more
        return api.post("/actions", call, **{"Idempotency-Key": "one"})

    first, retry, other = submit(timeout=60), submit(timeout=50), submit(args={"amount": 1})

    assert retry.json()["id"] == first.json()["id"]
    assert (other.status_code, other["Location"]) == (409, f"/api/v1/actions/{first.json()['id']}")


def test_a_caller_can_name_its_secrets(api):
    earlier = {"name": "log_in", "args": {"password": "hunter2pw"}, "id": "1"}
    call = {
        "agent": "billing",
        "tool": "unlock",
        "args": {"pin": "80417", "door": "A"},
        "context": {"messages": [{"role": "ai", "content": "hunter2pw", "tool_calls": [earlier]}]},
        "secret_args": {"unlock": ["pin"], "log_in": ["password"]},
    }

    reply = api.post("/actions", call).json()

    assert reply["args"]["door"] == "A"
    assert "80417" not in str(reply)
    assert "hunter2pw" not in str(Action.objects.get().run.steps.get().patch)
