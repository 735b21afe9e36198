from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.support.site import Site
from tests.system.conftest import PROJECT


@pytest.fixture(scope="module")
def site(mode, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), mode, HITL_AGENTS=PROJECT) as site:
        yield site.start()


def test_of_six_simultaneous_decisions_one_wins(site, ledger):
    run = site.start_run("payer", ledger.input(240))
    review, together = site.wait_for_review(run), Barrier(6)

    def approve(user):
        together.wait()
        return site.decide(review, user=user).status_code

    with ThreadPoolExecutor(6) as pool:
        statuses = list(pool.map(approve, ["reviewer", "finance1", "admin"] * 2))

    assert sorted(statuses) == [201, 409, 409, 409, 409, 409]
    assert site.wait_for_run(run, "completed")["state"]["result"] == "paid 240"
    assert ledger.lines() == [{"amount": 240}]


def test_an_agent_that_cannot_be_imported_is_reported_by_name_and_cause(site):
    error = site.wait_for_run(site.start_run("broken", {}), "failed")["error"]

    expected = (
        "The agent broken could not be loaded. ModuleNotFoundError: No module named 'a_package"
    )
    assert expected in error
    assert expected in site.log.read_text()


def test_health_needs_no_login_and_pages_do(site):
    assert site.http.get(f"{site.url}/healthz", headers={"Host": "10.0.0.7"}).status_code == 200
    assert site.http.get(f"{site.url}/runs/").headers["Location"] == "/login/?next=/runs/"


def test_an_unexpected_host_name_is_told_which_setting_allows_it(site):
    reply = site.http.get(f"{site.url}/login/", headers={"Host": "review.example.com"})

    assert (reply.status_code, "HITL_BASE_URL" in reply.text) == (400, True)


def test_more_callers_wait_than_there_are_threads_and_each_hears_its_own_decision(site):
    call = {"agent": "other", "tool": "refund", "args": {}}
    actions = [site.post("/actions", call, "app").json() for _ in range(40)]
    paths = [f"/actions/{action['id']}" for action in actions]
    assert site.get(paths[0], "app", wait=0.2).json()["status"] == "pending"
    assert site.get(paths[0], "app", wait="soon").status_code == 422

    with ThreadPoolExecutor(len(paths)) as pool:
        first, *others = (pool.submit(site.get, path, "app", wait=50) for path in paths)
        site.decide({"id": actions[0]["review"], "version": 1})
        assert first.result().json()["status"] == "approved"
        assert not any(other.done() for other in others)
        for path in paths[1:]:
            site.post(f"{path}/cancel", user="app")

    assert {other.result().json()["status"] for other in others} == {"cancelled"}


def test_a_body_in_chunks_is_read_and_a_huge_one_is_refused(site):
    def assess(*chunks):
        return site.http.post("/assess", content=iter(chunks), headers=site._as("app"))

    assert assess(b'{"tool":', b' "refund"}').json()["tier"] == "full"
    assert assess(*[b" " * 2**20] * 17).status_code == 413
