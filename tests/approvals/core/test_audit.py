import csv
import io
import json
from hashlib import sha256

import pytest
from django.core.management import CommandError, call_command
from django.db import IntegrityError, connection, transaction

from approvals import audit
from approvals.audit.chain import seal_events
from approvals.core.runs import control
from approvals.models import AuditEvent, AuditHead, Decision, PolicyVersion
from hitl_site.worker.loops import sweep
from tests.support.desk import user
from tests.support.pages import open_page
from tests.support.work import call, refund


@pytest.fixture
def run(desk, waiting):
    run = desk.decide(waiting(refund()))
    sweep()
    return run


@pytest.fixture
def tamper(triggers):
    def execute(sql, *values):
        with transaction.atomic(), connection.cursor() as cursor:
            if connection.vendor == "postgresql":  # as a replica, no trigger fires
                cursor.execute("SET LOCAL session_replication_role = replica")
                cursor.execute(sql, values)
            else:
                triggers.unprotect(connection)
                cursor.execute(sql, values)
                triggers.protect(connection)

    return execute


def hitl_audit(*arguments):
    call_command("audit", *arguments, stdout=(printed := io.StringIO()))
    return printed.getvalue()


def the_decision():
    return AuditEvent.objects.get(kind="decision.made")


def test_the_sweep_seals_every_event_and_the_chain_verifies(run):
    assert not AuditEvent.objects.filter(position=None).exists()
    assert f"chain of {AuditEvent.objects.count()} events is intact" in hitl_audit("verify")


def test_an_empty_log_verifies(db):
    assert hitl_audit("verify") == "The chain of 0 events is intact.\n"


def test_the_database_refuses_to_change_the_record(run):
    with transaction.atomic():
        audit.record("test.unsealed")
    unsealed = AuditEvent.objects.filter(position=None)
    attempts = [
        lambda: AuditEvent.objects.filter(pk=the_decision().pk).update(actor="someone else"),
        lambda: AuditEvent.objects.filter(pk=the_decision().pk).update(link="0"),
        lambda: unsealed.update(data={"forged": True}),
        lambda: unsealed.delete(),
        lambda: Decision.objects.update(verdict="answer"),
        lambda: Decision.objects.all().delete(),
        lambda: PolicyVersion.objects.update(document="{}"),
    ]
    if connection.vendor == "postgresql":
        attempts.append(lambda: connection.cursor().execute("TRUNCATE approvals_run CASCADE"))

    for attempt in attempts:
        with pytest.raises(IntegrityError, match="can only be added"):
            attempt()


@pytest.mark.parametrize(
    "change",
    [
        "actor = 'someone else'",
        "data = '{}'",
        "data = 'not JSON'",
        "at = '2020-01-01 00:00:00'",
        "review_id = NULL",
        "link = digest",
    ],
)
def test_a_changed_event_is_named(run, tamper, change):
    event = the_decision()

    tamper(f"UPDATE approvals_auditevent SET {change} WHERE id = %s", event.pk)

    with pytest.raises(CommandError, match=f"Event {event.pk} .* has been changed"):
        hitl_audit("verify")


def test_a_change_with_a_matching_digest_is_named_too(run, tamper):
    event = the_decision()
    event.actor = "someone else"

    sql = "UPDATE approvals_auditevent SET actor = %s, digest = %s WHERE id = %s"
    tamper(sql, event.actor, event.work_out_digest(), event.pk)

    with pytest.raises(CommandError, match=f"Event {event.pk} "):
        hitl_audit("verify")


@pytest.mark.parametrize(
    ("kind", "cause"), [("decision.made", "a gap"), ("run.completed", "last events")]
)
def test_a_removed_event_is_noticed(run, tamper, kind, cause):
    tamper("DELETE FROM approvals_outboxentry")
    tamper("DELETE FROM approvals_auditevent WHERE kind = %s", kind)

    with pytest.raises(CommandError, match=cause):
        hitl_audit("verify")


def test_a_chain_rebuilt_from_scratch_lacks_the_hash_noted_earlier(run, tamper):
    noted, event = hitl_audit("verify").split()[-1], the_decision()
    control.rate_run(run.pk, user("reviewer"), 5)
    assert "intact" in hitl_audit("verify", "--includes", f" {noted.upper()}")

    tamper("DELETE FROM approvals_auditevent WHERE id = %s", event.pk)
    tamper("UPDATE approvals_auditevent SET position = NULL")
    AuditHead.objects.all().delete()

    assert "intact" in hitl_audit("verify")
    with pytest.raises(CommandError, match="does not hold that hash"):
        hitl_audit("verify", "--includes", noted)


@pytest.mark.parametrize("typed", ["", "3630d8db"])
def test_a_hash_that_is_not_whole_is_neither_a_pass_nor_an_alarm(db, typed):
    with pytest.raises(CommandError, match="a hash is 64 hexadecimal digits"):
        call_command("audit", "verify", "--includes", typed)


def test_an_event_that_commits_late_with_an_early_id_is_still_sealed(run):
    AuditEvent.objects.create(pk=10**6, kind="test.fast", actor="test")
    seal_events()

    AuditEvent.objects.create(pk=10**6 - 1, kind="test.slow", actor="test")

    assert f"chain of {AuditEvent.objects.count()} events" in hitl_audit("verify")


def test_an_export_can_be_verified_without_the_product(run):
    def digest(value):
        return sha256(json.dumps(value, separators=(",", ":")).encode()).hexdigest()

    link = ""
    for event in map(json.loads, hitl_audit("export").splitlines()):
        header = [event[key] for key in ("at", "kind", "actor", "run", "action", "review")]
        link = sha256((link + digest([*header, digest(event["data"])])).encode()).hexdigest()

    assert link == AuditHead.objects.get().link


def test_an_export_holds_no_formula_and_no_secret(desk, waiting):
    review = waiting(call("log_in", account="a", password="hunter2!"))
    control.rate_run(desk.decide(review, by=user("-1+cmd")).pk, user("@sum"), 1, "")
    with transaction.atomic():  # as if it was quoted before it was known to be a secret
        audit.record("run.failed", review.run, error="It said hunter2!")

    exported = hitl_audit("export", "--format", "CSV")

    actors = {row["actor"] for row in csv.DictReader(io.StringIO(exported))}
    assert {"'-1+cmd", "'@sum"} <= actors
    assert "hunter2" not in exported + hitl_audit("export")
    assert "Nothing matches" in open_page("/audit/?q=hunter2").text


def test_the_page_is_searched_and_downloads_what_it_shows(desk, waiting, run):
    desk.decide(waiting(refund(77)), "reject", by=user("zoë"), reason="No.")

    def kinds(query):
        return open_page(f"/audit/?{query}").text_of(".row code").split()

    assert kinds("q=zoë+$77.00") == ["review.rejected", "decision.made"]
    assert kinds(f"q={run.pk}&area=reviews") == [
        "review.approved",
        "decision.made",
        "review.opened",
    ]
    assert kinds(f"q={run.short_id}") == kinds(f"q={run.pk}")
    review = run.reviews.get()
    assert kinds(f"q={review.pk}") == kinds(f"q={review.action_id}")
    assert "action.succeeded" in kinds(f"q={review.action_id}")
    assert kinds("to=2020-01-01") == []
    assert open_page("/audit/?from=yesterday").status == 422
    download = open_page("/audit/").client.get("/audit.jsonl?q=zoë+decision").getvalue()
    assert json.loads(download)["data"]["action"] == "Refund · $77.00"
