import pytest
from django.db import IntegrityError, connection, transaction
from django.test.utils import CaptureQueriesContext

from approvals import audit
from approvals.core.runs import control
from approvals.models import AuditEvent, OutboxEntry, Run, Step
from approvals.sql import writes
from tests.support.desk import user


@pytest.fixture
def run(transactional_db):
    return control.start_run("agent", {}, user("app", "agent"))


def test_writes_wait_only_until_something_could_see_them(run):
    with CaptureQueriesContext(connection) as made, writes.batched():
        run.update(title="First")
        writes.insert(Step(run=run, number=0))
        AuditEvent.objects.count()
        sent_so_far = [query["sql"] for query in made if "First" in query["sql"]]

        assert (sent_so_far, Run.objects.get().title) == ([], "First")
        run.update(title="Second")
        run.update(title="Third")

    assert (Run.objects.get().title, Step.objects.count()) == ("Third", 1)


def test_a_new_row_takes_its_updates_before_it_is_sent(run):
    with writes.batched():
        writes.insert(new := Run(agent="new", started_by=run.started_by, due_at=run.due_at))
        new.move_to("running", lease=1)

    assert Run.objects.values_list("status", "lease").get(pk=new.pk) == ("running", 1)


def test_a_row_that_has_changed_undoes_the_whole_transaction(run):
    Run.objects.update(status="cancelled")

    def begin():
        with writes.batched():
            run.move_to("running")
            audit.record("run.running", run)

    with pytest.raises(writes.RowChanged):
        begin()
    assert not AuditEvent.objects.filter(kind="run.running").exists()


@pytest.mark.parametrize("savepoint", [transaction.atomic, writes.batched])
def test_a_savepoint_undoes_only_its_own_writes(run, savepoint):
    def fail():
        with savepoint():
            writes.insert(Step(run=run, number=1))
            raise ValueError("Undone")

    with writes.batched():
        writes.insert(Step(run=run, number=0))
        with pytest.raises(ValueError, match="Undone"):
            fail()

    assert list(Step.objects.values_list("number", flat=True)) == [0]


def test_many_events_each_get_their_own_text_and_outbox_entry(run):
    with writes.batched():
        for number in range(600):
            kind = "run.failed" if number % 2 else "run.waiting"
            audit.record(kind, run, free_text={"number": number}, number=number)

    events = list(AuditEvent.objects.filter(free_text__isnull=False).select_related("free_text"))
    assert [(e.data["number"], e.text["number"]) for e in events] == [(n, n) for n in range(600)]
    assert {entry.event.kind for entry in OutboxEntry.objects.all()} == {"run.failed"}
    assert OutboxEntry.objects.count() == 300


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has its foreign keys")
def test_what_an_event_refers_to_cannot_be_deleted(run):
    with (
        pytest.raises(IntegrityError, match="never changed or deleted"),
        connection.cursor() as cursor,
    ):
        cursor.execute("DELETE FROM approvals_run")
