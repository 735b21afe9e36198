import pytest
from django.db import OperationalError

from approvals.insights import analyses
from approvals.insights.backtest import stored
from approvals.models import Analysis
from hitl_site import environment
from hitl_site.worker import jobs
from tests.support.site import Site


class Child:
    returncode = None

    def poll(self):
        return self.returncode

    def terminate(self):
        self.returncode = -15


@pytest.fixture
def started(db, monkeypatch):
    """The children of a worker that has a backtest to run."""
    children = []
    monkeypatch.setattr(jobs, "start_child", lambda _: children.append(Child()) or children[-1])
    analyses.request("backtest", {})
    return children


def test_one_child_at_a_time_works_on_a_job_and_is_stopped_with_its_worker(started):
    worker = jobs.Jobs()

    worker.make_round()
    worker.make_round()
    worker.stop()

    assert [child.returncode for child in started] == [-15]


@pytest.mark.parametrize(("status", "children"), [(0, 2), (1, 1)])
def test_a_child_that_failed_is_replaced_only_after_a_rest(started, status, children):
    worker = jobs.Jobs()
    worker.make_round()

    started[0].returncode = status
    worker.make_round()

    assert len(started) == children


def test_a_job_that_raises_ends_with_an_error_that_quotes_nothing(started, monkeypatch):
    monkeypatch.setattr(stored, "run_backtest", lambda claim: int("hunter2"))

    jobs.analyse("backtest")

    ended = Analysis.objects.get()
    assert (ended.has_ended, ended.error) == (True, "ValueError. The worker's log has the details.")


def test_a_job_that_loses_the_database_is_left_to_be_taken_over(started, monkeypatch):
    def lose(claim):
        raise OperationalError

    monkeypatch.setattr(stored, "run_backtest", lose)

    with pytest.raises(OperationalError):
        jobs.analyse("backtest")

    assert not Analysis.objects.get().has_ended


def test_an_agents_variables_do_not_become_the_settings_of_a_job(tmp_path, monkeypatch):
    with Site(tmp_path) as site:
        site.hitl("migrate")
    monkeypatch.setattr(environment, "AT_START", site.env)
    monkeypatch.setenv("DATABASE_URL", "postgres:///the_agents_own")  # as loading its .env does

    assert jobs.start_child("backtest").wait() == 0
