import pytest
from celery.concurrency import get_implementation

from hitl_site.celery import app, processes_of


@pytest.mark.parametrize("kind", ["prefork", "threads"])
def test_a_pool_that_is_not_running_has_no_processes(kind):
    assert processes_of(get_implementation(kind)(limit=1, app=app)) == []
