from uuid import uuid4

import pytest
from django.db.transaction import TransactionManagementError

from approvals.models import Run
from approvals.models.compiled import compiled_once
from approvals.services.locks import lock_run
from approvals.services.runs import control
from tests.support.desk import user


def test_a_query_is_built_once_and_reads_the_database_each_time(db):
    built = []

    @compiled_once
    def queued(agent, pk):
        built.append(1)
        return Run.objects.filter(pk=pk, status="queued", agent__in=["", agent])

    one, other = (control.start_run(name, {"to": name}, user("app")) for name in ("a", "100%s'"))

    assert [run.input for run in queued("a", one.pk)] == [{"to": "a"}]
    assert (queued("100%s'", other.pk), queued("a", other.pk)) == ([other], [])
    control.cancel_run(one.pk, "test")
    assert (queued("a", one.pk), built) == ([], [1])


def test_a_lookup_that_rewrites_its_argument_is_refused(db):
    @compiled_once
    def starting_with(text):
        return Run.objects.filter(agent__startswith=text)

    with pytest.raises(TypeError, match="starting_with does not compare its arguments as they are"):
        starting_with("a")


def test_a_lock_outside_a_transaction_is_refused(transactional_db):
    with pytest.raises(TransactionManagementError):
        lock_run(uuid4())
