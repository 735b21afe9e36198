"""However a release left a run, it goes on: nothing runs twice, and no answer is lost."""

import json
from contextlib import ExitStack, contextmanager
from functools import cache

import pytest

from tests.releases.dumps import START_AGENTS, load
from tests.releases.paused.cases import HERE, at_rest, cases_of, effects_in, find, new_site, title
from tests.support.site import KEY

RELEASES = sorted(file.parent.name for file in HERE.glob("*/known.json"))
RETRY = """
from approvals.models import Run, User
from approvals.core.runs.control import retry_run
for run in Run.objects.filter(status="failed"):
    retry_run(run.pk, User.objects.get(username="admin"))
"""


@contextmanager
def upgraded(release, folder):
    with new_site(folder, UPGRADED=1, HITL_ENCRYPTION_KEY=KEY) as site:
        load(site, None, HERE / release)
        site.known = json.loads((HERE / release / "known.json").read_text())
        site.tokens = site.known["tokens"]
        site.hitl("migrate")
        site.shell(RETRY)  # which has no route in the API
        site.start()
        if release != "0.1":
            site.shell(START_AGENTS)
        yield site
        site.hitl("audit", "verify")


@pytest.fixture(scope="module")
def site_of(tmp_path_factory):
    with ExitStack() as sites:
        folder = tmp_path_factory.mktemp
        yield cache(lambda release: sites.enter_context(upgraded(release, folder("upgraded"))))


@pytest.mark.parametrize(("release", "name"), [(r, name) for r in RELEASES for name in cases_of(r)])
def test_a_run_that_the_release_left_ends_as_decided(site_of, release, name):
    site = site_of(release)
    case, id = cases_of(release)[name], site.known["runs"][name]
    for start, decision in case.after:
        run, reviews = at_rest(site, id)
        review = find(reviews, start)
        assert review, (start, run["status"], run["error"], list(map(title, reviews)))
        site.decide(review, **decision).raise_for_status()

    run, reviews = at_rest(site, id)
    assert (run["status"], list(map(title, reviews))) == (case.status, []), run["error"]
    effects = [*site.known["effects"], *effects_in(site.folder)]
    own = [label for thread, label in effects if thread == run["thread"]]
    assert sorted(own) == sorted(case.effects)
    state = run["state"] or {}
    assert (state["messages"][-1]["content"] if case.says else state.get("result")) == case.result
