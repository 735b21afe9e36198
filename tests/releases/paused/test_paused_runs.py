"""However release 0.1 left a run, it goes on: nothing runs twice, and no answer is lost."""

import json

import pytest

from tests.releases.dumps import load
from tests.releases.paused.cases import CASES, HERE, at_rest, effects_in, find, new_site, title

KNOWN = json.loads((HERE / "0.1" / "known.json").read_text())
RETRY = """
from approvals.models import Run, User
from approvals.core.runs.control import retry_run
for run in Run.objects.filter(status="failed"):
    retry_run(run.pk, User.objects.get(username="admin"))
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with new_site(tmp_path_factory.mktemp("upgraded"), UPGRADED=1) as site:
        load(site, None, HERE / "0.1")
        site.tokens = KNOWN["tokens"]
        site.hitl("migrate")
        site.shell(RETRY)  # which has no route in the API
        yield site.start()
        site.hitl("audit", "verify")


@pytest.mark.parametrize("name", CASES)
def test_a_run_that_the_release_left_ends_as_decided(site, name):
    case, id = CASES[name], KNOWN["runs"][name]
    for start, decision in case.after:
        run, reviews = at_rest(site, id)
        review = find(reviews, start)
        assert review, (start, run["status"], run["error"], list(map(title, reviews)))
        site.decide(review, **decision).raise_for_status()

    run, reviews = at_rest(site, id)
    assert (run["status"], list(map(title, reviews))) == (case.status, []), run["error"]
    effects = [*KNOWN["effects"], *effects_in(site.folder)]
    own = [label for thread, label in effects if thread == run["thread"]]
    assert sorted(own) == sorted(case.effects)
    state = run["state"] or {}
    assert (state["messages"][-1]["content"] if case.says else state.get("result")) == case.result
