import os

import pytest
from hitl_client import Client

from tests.client.programs.reviewer import Reviewer
from tests.support.site import Site

POLICY = """
tools:
  look_up: {cost: 0, reversibility: reversible, impact: internal}
  Read: {cost: 0, reversibility: reversible, impact: internal}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.start()
        (site.folder / "policy.yaml").write_text(POLICY)
        site.hitl("policy", "import", "policy.yaml")
        yield site


@pytest.fixture(scope="module")
def env(site):
    """For a process that uses the client. No framework sends traces from it."""
    return {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ} | {
        "HITL_URL": site.url,
        "HITL_TOKEN": site.tokens["app"],
        "TEST_REVIEWER_TOKEN": site.tokens["reviewer"],
        "TEST_SITE_DATABASE": str(site.folder / "data" / "hitl.sqlite3"),
        "LANGSMITH_TRACING": "false",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "OTEL_SDK_DISABLED": "true",
    }


@pytest.fixture
def reviewer(env):
    reviewer = Reviewer(env)
    with reviewer.http:
        reviewer.clear()
        yield reviewer


@pytest.fixture
def client(site, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return Client(site.url, site.tokens["app"], agent="billing", timeout=60)
