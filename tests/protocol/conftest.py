import pytest

from tests.protocol.rig import POLICY, PROJECT, Ledger, client_of
from tests.support.aegra import Aegra
from tests.support.servers import free_port
from tests.support.site import Site


def _served(folder, postgres):
    origin = f"http://localhost:{free_port()}"
    env = {"HITL_AGENTS": PROJECT / "langgraph.json", "HITL_CORS_ORIGINS": origin}
    with Site(folder, postgres, **env) as site:
        (site.folder / "policy.yaml").write_text(POLICY)
        site.start().hitl("policy", "import", "policy.yaml")
        yield site


@pytest.fixture(scope="module")
def served(mode, tmp_path_factory):
    yield from _served(tmp_path_factory.mktemp("served"), mode)


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    yield from _served(tmp_path_factory.mktemp("embedded"), None)


@pytest.fixture
def app(served):
    with client_of(served) as client:
        yield client


@pytest.fixture
def reviewer(served):
    with client_of(served, "reviewer") as client:
        yield client


@pytest.fixture(scope="module")
def aegra(postgres, tmp_path_factory):
    with Aegra(postgres, PROJECT, tmp_path_factory.mktemp("peer")) as server:
        yield server.start()


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)
