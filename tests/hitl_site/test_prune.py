import io
import json
from datetime import timedelta
from types import SimpleNamespace

import pytest
import time_machine
from django.apps import apps
from django.contrib.admin import site as admin_site
from django.contrib.sessions.models import Session
from django.core.management import CommandError, call_command
from django.db import transaction
from django.urls import reverse
from django.utils import timezone
from langgraph.graph import MessagesState

from agents.protocol.threads import make_thread
from approvals import audit
from approvals.accounts.users import issue_token
from approvals.audit.chain import verify
from approvals.core.actions import external_actions
from approvals.core.errors import Conflict
from approvals.core.locks import only_process
from approvals.core.reviews import teamwork
from approvals.core.runs import control
from approvals.insights import analyses
from approvals.insights.calibration import tallies
from approvals.insights.calibration.counting import Stretch, count
from approvals.insights.incidents import log
from approvals.models import (
    Action,
    Analysis,
    AttachedThread,
    AuditEvent,
    Decision,
    Delivery,
    Destination,
    IdempotentRequest,
    Incident,
    Review,
    Run,
    SavedReason,
    Tally,
    Thread,
    ThreadLabel,
)
from approvals.retention import pruning
from approvals.retention.erasing import erase
from tests.support.desk import checkpoints_of, user
from tests.support.project import workbench_graphs as graphs
from tests.support.work import call, refund

PRIVATE = "private-words"
CAPPED = """
rules:
  - name: small
    when: tool == "refund"
    then: auto
    exempt: true
    cap: {total: 100, per: args.customer_id, within: 90d}
"""


@pytest.fixture
def clock(desk):
    with time_machine.travel(timezone.now()) as traveller:
        yield traveller


def hitl(*arguments):
    call_command(*arguments, stdout=(printed := io.StringIO()))
    return printed.getvalue()


def prune_later(clock, *flags):
    clock.shift(timedelta(days=31))
    return hitl("prune", "--older-than=30", *flags)


def tables_holding(text):
    rows = {m.__name__: list(m._base_manager.values()) for m in apps.get_models()}
    return {
        name
        for name, found in rows.items()
        for row in found
        if any(text in str(bytes(v) if isinstance(v, memoryview) else v) for v in row.values())
    }


def has_checkpoints(run):
    return bool(checkpoints_of(run))


def is_pruned(run):
    return Run.objects.get(pk=run.pk).pruned_at is not None


def say(text):
    return {"messages": [["user", text]]}


def break_down(state):
    raise ValueError("broken")


def decided(desk, graph, input, verdict="approve", **ballot):
    return desk.decide(desk.review(desk.start(graph, input)), verdict, **ballot)


def open_incident(run):
    findings = log.Findings(what_happened=PRIVATE)
    return log.open_incident(user("reviewer"), findings, run.actions.first() or run), findings


@pytest.fixture
def history(desk, clock):
    """One ended run for each way of stepping in, with PRIVATE wherever anyone can write."""
    asked = refund(order_id=PRIVATE) | say(PRIVATE)
    review = desk.review(desk.start(graphs.caller, asked))
    teamwork.add_note(review.pk, user("reviewer"), PRIVATE)
    edited = desk.decide(review, args=asked["args"] | {"amount": 200}, reason=PRIVATE)
    incident, findings = open_incident(edited)
    log.update_incident(incident.pk, user("admin", "admin"), findings, "resolved", 1)
    hook = Destination.objects.create(medium="webhook", name="Shop", url="https://example.com")
    sent = {"status": "sent", "due_at": None, "payload": {"title": PRIVATE}}
    Delivery.objects.create(destination=hook, event=edited.events.last(), **sent)

    decided(desk, graphs.caller, asked, "reject", reason=PRIVATE)
    decided(desk, graphs.caller, asked, "answer", answer=PRIVATE)
    decided(desk, graphs.caller, refund(amount=PRIVATE), "reject", reason="No")
    decided(desk, graphs.caller, call("log_in", account="a", password=PRIVATE))
    decided(desk, graphs.asker, {"args": {"choices": [PRIVATE]}}, "answer", answer=PRIVATE)
    decided(desk, graphs.writer, {}, args={"text": PRIVATE})
    decided(desk, graphs.quitter, {}, "reject", reason=PRIVATE)
    decided(desk, graphs.noter, {}, state={"notes": [PRIVATE]})
    desk.start(graphs.one_step(break_down), {"bulk": PRIVATE})
    app, submission = (
        user("app", "agent"),
        external_actions.Submission("bot", "wire", {"to": PRIVATE}),
    )
    action = external_actions.submit(app, submission)
    desk.decide(action.reviews.get())
    external_actions.report(action.pk, app, succeeded=True, result=PRIVATE)
    assert not any(run.is_live for run in Run.objects.all())


def figures():
    """To the microsecond, since PostgreSQL adds floats up in whichever order the rows lie."""
    rows = (row for row in count(Stretch(None)) if row.measure != "reason")
    return sorted(row._replace(seconds=round(row.seconds, 6)) for row in rows)


def test_pruning_leaves_no_content_and_the_same_figures_and_a_valid_chain(history, clock):
    clock.shift(timedelta(days=1))
    tallies.tally_up()
    before, edited, seal = figures(), [a.was_edited for a in Action.objects.all()], verify()
    assert tables_holding(PRIVATE) >= {"Run", "Step", "Action", "Review", "Decision", "Tally"}

    printed = prune_later(clock)

    assert "Removed the content of 11 runs" in printed
    assert tables_holding(PRIVATE) == set()
    assert not any(map(has_checkpoints, Run.objects.all()))
    assert figures() == before
    assert dict(Tally.objects.filter(measure="reason").values_list("key", "total")) == {
        "(removed)": 2
    }
    assert [action.was_edited for action in Action.objects.all()] == edited
    assert verify(seal.link).position == seal.position + 11
    assert "0 runs" in prune_later(clock)


def test_every_page_route_and_export_works_on_pruned_runs(history, clock, client):
    prune_later(clock)
    client.force_login(admin := user("admin"))
    bearer = {"Authorization": f"Bearer {issue_token(admin, 'test')}"}

    for thing in (*Run.objects.all(), *Review.objects.all()):
        assert "content was removed on" in client.get(thing.get_absolute_url()).text
        reply = client.get(f"/api/v1/{thing._meta.model_name}s/{thing.pk}", headers=bearer)
        assert reply.json()["state"] == "(removed)"
    for action in Action.objects.all():
        reply = client.get(f"/api/v1/actions/{action.pk}", headers=bearer).json()
        assert "(removed)" in reply["args"].values()
    assert "content was removed on" in client.get(Incident.objects.get().get_absolute_url()).text
    names = ("history", "runs", "audit", "calibration", "incidents", "learned_risk", "admin:index")
    pages = [reverse(name) for name in names]
    for model in filter(admin_site.is_registered, (Run, Action, Review, Decision, AuditEvent)):
        name = f"admin:approvals_{model._meta.model_name}_change"
        pages += [
            reverse(f"{name}list"),
            *(reverse(name, args=[r.pk]) for r in model.objects.all()),
        ]
    assert {client.get(page).status_code for page in pages} == {200}
    assert client.get("/api/v1/reviews", headers=bearer).status_code == 200
    assert hitl("audit", "export").count('"run.pruned"') == 11


def test_replays_leave_pruned_actions_out_and_say_so(desk, clock, capsys):
    decided(desk, graphs.caller, refund())
    prune_later(clock)
    decided(desk, graphs.caller, refund(300))

    assert json.loads(hitl("backtest", "--json"))["actions"] == 1
    assert json.loads(hitl("history", "export"))["args"]["amount"] == 300
    assert capsys.readouterr().err.count("Left out: 1 action whose content was removed.") == 2


def test_a_dry_run_counts_the_same_and_changes_nothing(desk, clock):
    ended = decided(desk, graphs.caller, refund(order_id=PRIVATE))

    dry = prune_later(clock, "--dry-run")

    assert dry.startswith("Would remove the content of 1 run ")
    assert "Action" in tables_holding(PRIVATE)
    assert has_checkpoints(ended)
    assert not is_pruned(ended)


def test_what_is_live_open_or_recent_is_kept_with_its_whole_thread(desk, clock):
    waiting = desk.start(desk.add_agent(graphs.caller, "caller"), refund())
    with_incident = decided(desk, "caller", refund())
    open_incident(with_incident)
    desk.publish(f"{CAPPED}spot_check_rate: 1")
    spot_checked = desk.start("caller", refund(1))
    continued, continued_lately, alone = (desk.start(graphs.chat, say("Hi")) for _ in range(3))
    control.start_run("agent", say("And?"), user("app"), thread=continued.thread)
    clock.shift(timedelta(days=20))
    desk.start("agent", say("And?"), thread=continued_lately.thread)
    clock.shift(timedelta(days=11))

    printed = hitl("prune", "--older-than=30")

    assert list(Run.objects.filter(pruned_at__isnull=False)) == [alone]
    assert "Kept 4 old runs" in printed
    assert all(
        map(has_checkpoints, [waiting, with_incident, spot_checked, continued, continued_lately])
    )
    assert desk.review(waiting).args == refund()["args"]


def test_a_follow_up_that_comes_between_choosing_and_pruning_saves_its_thread(desk, clock):
    first = desk.start(graphs.chat, say("Hi"))
    clock.shift(timedelta(days=2))
    cutoff = timezone.now() - timedelta(days=1)
    threads = next(pruning.batches_of_threads(cutoff))
    control.start_run("agent", say("And?"), user("app"), thread=first.thread)

    assert pruning.prune_threads(threads, cutoff, "test") == 0


def test_a_pruned_thread_takes_no_follow_up_and_no_retry(desk, clock):
    failed = desk.start(graphs.one_step(break_down, MessagesState), say("Hi"))
    prune_later(clock)

    with pytest.raises(Conflict, match="has been removed, so it cannot go on"):
        control.retry_run(failed.pk, user("app"))
    with pytest.raises(Conflict, match="has been removed"):
        control.start_run("agent", say("And?"), user("app"), thread=failed.thread)


def test_a_cap_still_counts_what_a_pruned_run_spent(desk, clock):
    desk.publish(CAPPED)
    assert desk.start(graphs.caller, refund(60)).status == "completed"
    assert "1 run " in prune_later(clock)

    assert desk.start("agent", refund(60)).status == "waiting"


def test_a_saved_reason_stays_and_a_secret_that_the_log_quotes_stays_masked(desk, clock):
    SavedReason.objects.create(text="Ask for a receipt.")
    rejected = decided(desk, graphs.caller, refund(), "reject", reason="Ask for a receipt.")
    logged_in = decided(desk, graphs.caller, call("log_in", account="a", password="@hunter2"))
    with transaction.atomic():  # as if it was quoted before it was known to be a secret
        audit.record("run.failed", logged_in, error="GET /?password=%40hunter2")

    prune_later(clock)

    assert rejected.reviews.get().reason == "Ask for a receipt."
    assert "hunter2" not in hitl("audit", "export")


def test_an_interrupted_prune_is_finished_by_the_next(desk, clock, monkeypatch):
    ended = [desk.start(graphs.chat, say("Hi")) for _ in range(5)]
    monkeypatch.setattr(pruning, "THREADS_AT_ONCE", 2)
    clock.shift(timedelta(days=2))
    pruning.prune_threads([ended[0].thread], timezone.now(), "test")
    assert has_checkpoints(ended[0])

    assert "4 runs" in prune_later(clock)

    assert not any(map(has_checkpoints, ended))


def test_only_expired_sessions_and_old_keys_of_ended_work_go(desk, clock):
    now, app = timezone.now(), user("app", "agent")
    Session.objects.create(session_key="old", expire_date=now)
    Session.objects.create(session_key="good", expire_date=now + timedelta(days=99))
    for key, run in (
        ("ended", desk.start(graphs.chat, say("Hi"))),
        ("live", desk.start(graphs.caller, refund())),
    ):
        IdempotentRequest.objects.create(user=app, key=key, result_id=run.pk)

    assert "1 expired session and 1 idempotency key" in prune_later(clock)

    assert Session.objects.get().session_key == "good"
    assert IdempotentRequest.objects.get().key == "live"


def test_a_mistake_is_named(desk):
    with pytest.raises(CommandError, match="must be from 1 to 36500 days"):
        hitl("prune", "--older-than=0")
    with only_process("prune", wait=False), pytest.raises(CommandError, match="Another prune"):
        hitl("prune", "--older-than=1")


def test_a_threads_metadata_goes_with_its_runs_or_when_it_has_long_had_none(desk, clock):
    call = SimpleNamespace(user=user("app", "agent"), person="")

    def thread():
        return make_thread(call, None, {"title": PRIVATE}, may_exist=False)

    ended, waiting, _ = thread(), thread(), thread()
    desk.start(graphs.one_step(lambda state: {}), {}, thread=ended)
    desk.start(graphs.caller, refund(), thread=waiting)

    prune_later(clock)

    assert (
        [*Thread.objects.all()]
        == [label.thread for label in ThreadLabel.objects.all()]
        == [waiting]
    )


def test_a_servers_error_and_the_last_backtest_go_too(desk):
    run = desk.start(graphs.one_step(lambda state: {}), {})
    AttachedThread.objects.create(id=run.thread, agent="agent", id_there="1", problem=PRIVATE)
    analyses.request("backtest", {"stamp": PRIVATE})

    erase([run])

    assert (AttachedThread.objects.get().problem, Analysis.objects.count()) == ("", 0)
