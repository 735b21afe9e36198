from uuid import uuid4

import pytest
from django.db import connection
from django.db.transaction import TransactionManagementError

from approvals.core.locks import lock_run
from approvals.core.runs import control
from approvals.models import Run
from approvals.sql.compiled import compiled_once, prepared_statements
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


def test_a_list_of_values_comes_as_tuples(db):
    run = control.start_run("a", {"to": "a"}, user("app"))
    ids_and_inputs = compiled_once(lambda: Run.objects.values_list("pk", "input"))

    assert ids_and_inputs() == [(run.pk, {"to": "a"})]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Runs with TEST_DATABASE=postgres")
def test_statements_are_prepared_only_where_that_is_asked_for(db):
    with connection.cursor() as cursor:
        for _ in range(3):
            with prepared_statements():
                Run.objects.filter(rating=1).exists()
            Run.objects.filter(title="").exists()
        cursor.execute("SELECT statement FROM pg_prepared_statements")
        prepared = str(cursor.fetchall())

    assert ('"rating" = ' in prepared, '"title" = ' in prepared) == (True, False)
