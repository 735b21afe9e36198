"""Every Python, YAML and JSON example in docs/ is run or loaded. A new one needs no new test."""

import io
import json
import re
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook

from agents.loading.manifest import read_manifest
from agents.workflows.compiler import compile_workflow
from agents.workflows.source import Source
from approvals.insights.backtest.history import read_history
from approvals.integrations.mcp.servers import read_servers
from approvals.integrations.webhook.transport import new_signing_secret
from approvals.policy.policy_file import load_policy
from approvals.values.located_yaml import read_yaml
from tests.support.manual import DOCS, examples

PAGES = sorted(page.name for page in DOCS.glob("*.md"))


def every(language):
    return [
        pytest.param(text, id=f"{page} {number}")
        for page in PAGES
        for number, text in enumerate(examples(page, language), start=1)
    ]


def incoming_webhook():
    secret, now = new_signing_secret(), datetime.now(UTC)
    body = json.dumps({"type": "review.decided", "data": {"status": "approved", "args": {}}})
    headers = {
        "webhook-id": "1",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign("1", now, body),
    }
    return {"secret": secret, "request": SimpleNamespace(body=body, headers=headers)}


# tests/client runs the examples of client.md, each in its framework's environment.
@pytest.mark.parametrize("page", [p for p in PAGES if examples(p, "python") and p != "client.md"])
def test_a_pages_python_runs_and_its_own_tests_pass(page):
    names = {"__name__": __name__} | (incoming_webhook() if page == "notifications.md" else {})

    for code in examples(page, "python"):
        exec(compile(code, page, "exec"), names)
    for name in [name for name in names if name.startswith("test_")]:
        names[name]()


@pytest.mark.parametrize("text", every("yaml"))
def test_yaml_is_a_workflow_a_policy_or_for_prometheus(text, tmp_path):
    document = read_yaml(text).value

    if "nodes" in document:
        (tmp_path / "flow.yaml").write_text(text)
        assert compile_workflow(Source(tmp_path / "flow.yaml"), find=pytest.fail).graph.nodes
    elif "scrape_configs" in document:
        assert all(job["authorization"] for job in document["scrape_configs"])
    else:
        assert load_policy(text).to_json().keys() >= document.keys()


@pytest.mark.parametrize("text", every("json"))
def test_json_is_a_manifest_a_list_of_servers_or_history(text, tmp_path):
    if '"mcpServers"' in text:
        (tmp_path / "mcp.json").write_text(text)
        servers = read_servers(tmp_path / "mcp.json", {"CRM_TOKEN": "a token"})
        assert [server.name for server in servers] == [*json.loads(text)["mcpServers"]]
    elif '"graphs"' in text:
        (tmp_path / "langgraph.json").write_text(text)
        assert (
            read_manifest(tmp_path / "langgraph.json").keys() == json.loads(text)["graphs"].keys()
        )
    else:
        assert len([*read_history(io.BytesIO(text.encode()))]) == len(text.splitlines())


def test_every_link_leads_to_a_file_and_a_heading():
    def leads_somewhere(page, file, anchor):
        target = page.parent / file if file else page
        if not (anchor and target.exists()):
            return target.exists()
        headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
        return anchor in (re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings)

    pages = [*DOCS.parent.glob("*.md"), *DOCS.glob("*.md")]
    pattern = re.compile(r"\]\(([^):#]*)(?:#([^)]+))?\)")
    links = [(page, *link) for page in pages for link in pattern.findall(page.read_text())]

    assert [link for link in links if not leads_somewhere(*link)] == []
