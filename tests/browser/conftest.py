import pytest

from tests.support.site import Site
from tests.support.work import ESCALATING_TO_FINANCE, PROJECT


@pytest.fixture(scope="module")
def _workbench(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("workbench"), HITL_AGENTS=PROJECT) as site:
        (site.folder / "policy.yaml").write_text(ESCALATING_TO_FINANCE)
        site.start().hitl("policy", "import", "policy.yaml")
        yield site


@pytest.fixture
def workbench(_workbench):
    """A running site with an empty queue."""
    yield _workbench
    for review in _workbench.get("/reviews", status="open").json()["items"]:
        _workbench.post(f"/runs/{review['run']}/cancel")


@pytest.fixture
def waiting(workbench):
    def start(input, agent="caller"):
        review = workbench.wait_for_review(workbench.start_run(agent, input))
        return review | {"page": f"/reviews/{review['id']}/"}

    return start
