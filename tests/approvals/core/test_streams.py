from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone

from approvals.core.locks import Lease
from approvals.core.runs import control, streams
from approvals.core.runs.streams import Event, StreamWriter, delete_old_streams, events_in
from approvals.models import Run, StreamBatch
from tests.support.desk import user

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def run():
    return control.start_run("agent", {}, user("app", "agent"))


def stream(run, lease, *texts):
    writer = StreamWriter(Lease(run.pk, lease))
    for text in texts:
        writer.add(Event("custom", data=text))
    writer.close()
    return writer


def test_events_are_stored_in_order_in_batches_of_a_bounded_size(run):
    texts = [str(number) * 10_000 for number in range(40)]

    stream(run, 1, *texts)

    batches = list(StreamBatch.objects.order_by("first"))
    assert [e.data for batch in batches for e in events_in(batch.events)] == [[], *texts, None]
    assert max(len(batch.events) for batch in batches) < streams.BYTES_A_BATCH + 21_000


def test_a_stream_that_cannot_be_stored_ends_without_failing_its_run(run, monkeypatch):
    def refuse(*_):
        raise OperationalError("The disk is full")

    monkeypatch.setattr(streams.writes, "insert", refuse)

    assert stream(run, 1, "lost").has_stopped
    assert not StreamBatch.objects.exists()


def test_old_streams_are_deleted_unless_their_turn_is_at_work(run):
    for lease in (1, 2):
        stream(run, lease, "old")
    StreamBatch.objects.update(created_at=timezone.now() - streams.KEPT_FOR - timedelta(seconds=1))
    Run.objects.update(status="running", lease=2)

    delete_old_streams()

    assert {batch.lease for batch in StreamBatch.objects.all()} == {2}
