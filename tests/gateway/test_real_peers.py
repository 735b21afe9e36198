"""The official clients, servers from npm, and the protocol's conformance suite."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from mcp import Client

from tests.gateway.conformance_server import TOOLS
from tests.gateway.rig import HERE, NODE_MODULES, Gateway, node, npm_server, text_of
from tests.support.browser import faults_when_unfolded
from tests.support.manual import DOCS

# Each needs a stream that stays open, or a request to the client. docs/mcp.md says why not.
NOT_PASSED_ON = {
    "logging-set-level",
    "tools-call-with-logging",
    "tools-call-sampling",
    "tools-call-elicitation",
    "resources-subscribe",
    "resources-unsubscribe",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("gateway")) as site:
        (site.folder / "files").mkdir()
        (site.folder / "node_modules").symlink_to(NODE_MODULES)
        everything = npm_server("server-everything", "streamableHttp")["args"]
        site.direct = {
            "everything": site.start_http_server(
                node(), "--import", HERE / "on_loopback.mjs", *everything
            ),
            "fixture": site.start_http_server(sys.executable, HERE / "conformance_server.py"),
        }
        servers = {name: {"url": url} for name, url in site.direct.items()}
        servers["files"] = npm_server("server-filesystem", site.folder / "files")
        yield site.serve(servers, ["read_text_file", "trigger-long-running-operation", *TOOLS])


@pytest.mark.parametrize("revision", ["auto", "legacy"])
def test_python_sees_what_it_would_see_directly(site, revision):
    async def seen_by(client):
        resources = (await client.list_resources()).resources
        reference = {"type": "ref/prompt", "name": "completable-prompt"}
        return [
            client.instructions,
            (await client.list_tools()).tools[0],
            resources,
            (await client.read_resource(resources[0].uri)).contents,
            (await client.list_resource_templates()).resource_templates,
            (await client.list_prompts()).prompts,
            (await client.get_prompt("args-prompt", {"city": "Oslo"})).messages,
            (await client.complete(reference, {"name": "department", "value": "E"})).completion,
        ]

    async def both():
        async with Client(site.direct["everything"]) as direct:
            expected = await seen_by(direct)
        async with site.client("everything", mode=revision) as client:
            return await seen_by(client), expected

    found, expected = asyncio.run(both())

    found[1].execution = expected[1].execution = None  # only one revision has this field
    assert found == expected


def test_the_servers_own_progress_is_passed_on(site):
    seen = []

    async def note(done, total, message):
        seen.append((done, total))

    async def calling():
        async with site.client("everything") as client:
            args = {"duration": 0.3, "steps": 3}
            await client.call_tool("trigger-long-running-operation", args, None, note)

    asyncio.run(calling())

    assert seen[:2] == [(1, 3), (2, 3)]


def test_python_writes_a_file_once_approved_and_reads_it_alone(site):
    path = str(site.folder / "files" / "python.txt")
    args = {"path": path, "content": "Hello"}
    assert site.call("write_file", args, server="files").is_error
    review = site.review(path=path)
    assert site.decide(review, args=args | {"content": 5}).status_code == 422
    site.decide(review)

    assert not site.run("write_file", args, server="files").is_error
    assert text_of(site.run("read_text_file", {"path": path}, server="files")).startswith("Hello")


def test_an_answer_stands_in_for_a_result_that_has_a_schema(site):
    args = {"path": str(site.folder / "files")}
    site.call("list_directory", args, server="files")
    site.decide(site.review(**args), "answer", answer="It is empty.")

    result = site.call("list_directory", args, server="files")

    assert (result.is_error, result.structured_content) == (False, {"content": "It is empty."})


@pytest.mark.parametrize("edition", ["1", "2"])
def test_typescript_calls_again_and_gets_the_edit(site, edition):
    path = site.folder / "files" / f"typescript {edition}.txt"
    script = shutil.copy(HERE / "typescript_client.mjs", site.folder)
    command = [node(), script, edition, f"{site.url}/mcp/files", site.tokens["app"], path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as client:
        first = json.loads(client.stdout.readline())
        site.decide(site.review(path=str(path)), args={"path": str(path), "content": "Edited"})
        last = json.loads(client.stdout.readline())

    assert first["content"][0]["text"].startswith("Not run yet")
    assert path.read_text() == "Edited"
    assert "A reviewer changed content from Proposed" in last["result"]["content"][1]["text"]
    assert (last["progress"] > 0, "edit_file" in last["tools"]) == (True, True)
    assert (last["hasSession"], client.returncode) == (edition == "1", 0)


@pytest.mark.long("everything")
@pytest.mark.parametrize("server", ["fixture", "everything"])
def test_conformance_differs_only_as_the_manual_explains(site, server):
    def passed(url):
        suite = NODE_MODULES / "@modelcontextprotocol" / "conformance" / "dist" / "index.js"
        command = [node(), "--import", HERE / "with_token.mjs", suite, "server", "--url", url]
        env = os.environ | {"HITL_TOKEN": site.tokens["app"]}
        report = subprocess.run(command, capture_output=True, text=True, env=env, cwd=site.folder)
        return set(re.findall(r"^✓ ([\w-]+):", report.stdout, re.MULTILINE))

    direct, through = passed(site.direct[server]), passed(f"{site.url}/mcp/{server}")

    print(f"{len(direct)} directly, {len(through)} through the gateway:", direct ^ through)
    assert len(direct) >= {"fixture": 28, "everything": 11}[server]
    assert direct - through == direct & NOT_PASSED_ON
    assert all(f"`{name}`" in (DOCS / "mcp.md").read_text() for name in NOT_PASSED_ON)


def test_its_pages_pass_axe_and_fit_a_phone(site, visit):
    page, found = visit(site, "admin"), []
    site.shell(
        "from approvals.models import Tool\n"
        "Tool.objects.filter(name='echo').update(changed_definition={'description': 'Other'})"
    )
    page.goto("/admin/policy/mcp/")
    found += faults_when_unfolded(page)
    page.get_by_role("link", name="echo", exact=True).click()
    page.get_by_role("button", name="I have seen this change").wait_for()

    assert found + faults_when_unfolded(page) == []
