import json

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command

from approvals.integrations.mcp.servers import read_servers
from hitl_site import environment
from hitl_site.web.gateway import mcp_servers
from tests.support.work import PROJECT

SECRET = "s3cret-value"


@pytest.fixture
def read(tmp_path):
    def reading(servers, encoding="utf-8"):
        text = (
            servers if isinstance(servers, str) else json.dumps({"mcpServers": servers}, indent=1)
        )
        (tmp_path / "mcp.json").write_text(text, encoding, newline="\r\n")
        return read_servers(tmp_path / "mcp.json", {"KEY": SECRET})

    return reading


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_clients_own_file_is_read_as_it_is(read, tmp_path, encoding):
    files = {"type": "stdio", "command": " npx ", "args": ["${DIR:-docs}", 5], "env": None}
    remote = {"url": "https://a.example/mcp", "headers": {"X-Key": "${KEY} "}, "autoApprove": []}

    first, second = read({" files": files, "crm": remote, "old": {"disabled": True}}, encoding)

    assert (first.name, first.command, first.args) == ("files", "npx", ["docs", "5"])
    assert (first.cwd, second.headers) == (tmp_path, {"X-Key": SECRET})


@pytest.mark.parametrize(
    ("servers", "cause"),
    [
        ("{", "Not valid JSON"),
        ('{"servers": {}}', "It must look like"),
        ({"a": {"env": {"KEY": SECRET}}}, "a: Give either a command or a url"),
        ({"a": {"command": "x", "args": SECRET}}, "a.args: Input should be a valid list"),
        ({"a": {"url": f"a.example/?key={SECRET}"}}, "must start with http"),
        ({"a": {"url": "http://a.example", "type": "sse"}}, "old SSE transport"),
        ({"a": {"url": "http://a.example", "headers": {"K": f"{SECRET}\nX"}}}, "printable ASCII"),
        ({"a": {"command": "${MISSING}"}}, "variable MISSING, which is not set"),
        ({"a.b": {"command": "x"}}, "A name may have"),
        ({"a": {"command": "x"}, "A": {"command": "x"}}, "Two servers are named"),
    ],
)
def test_a_bad_file_is_explained_without_its_secrets(read, servers, cause):
    with pytest.raises(ImproperlyConfigured, match=cause) as refusal:
        read(servers)

    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "x", "env": {"GITHUB_PAT": SECRET}},
        {"command": "x", "env": {"DATABASE": f"postgres://me:{SECRET}@db/shop"}},
        {"command": "x", "args": ["--api-key", SECRET]},
        {"command": "x", "args": [f"--token={SECRET}"]},
        {"command": "x", "args": ["--header", f"Authorization: Bearer {SECRET}"]},
        {"command": "x", "env": {"ANYTHING": "${KEY}"}},
        {"url": f"https://a.example/mcp?apiKey={SECRET}"},
        {"url": "https://a.example/mcp", "headers": {"Authorization": f"Bearer {SECRET}"}},
    ],
)
def test_a_credential_is_known_wherever_it_is_given(read, entry):
    (server,) = read({"a": entry})

    assert server.without_credentials({"text": [f"Use {SECRET}."]}) == {"text": ["Use [hidden]."]}
    assert server.without_credentials({SECRET: 1}) == {"[hidden]": 1}


def test_paths_and_plain_settings_are_not_credentials(read):
    env = {"PATH": "/usr/local/bin", "KEY_FILE": "/etc/keys/a.json", "REGION": "europe-west"}
    env |= {
        "GIT_AUTHOR_NAME": "Ada Example",
        "KEYCLOAK_REALM": "Production",
        "AUTH_TYPE": "oauth2-pkce",
    }

    assert read({"a": {"command": "x", "env": env}})[0].credentials is None


@pytest.mark.parametrize(
    ("env", "said", "shown"),
    [
        (
            {"DB": "postgres://a:postgres@db/x"},
            "postgres_query at a:postgres@db",
            "postgres_query at a:[hidden]@db",
        ),
        (
            {"PGPASSWORD": "postgres"},
            '{"PGPASSWORD": "postgres"} postgres',
            '{"PGPASSWORD": "[hidden]"} postgres',
        ),
        ({"apiKey": 'p"ss\\wörd-1'}, json.dumps('p"ss\\wörd-1'), '"[hidden]"'),
        ({"SECRET_KEY_BASE": "a/b+c=1234"}, "?k=a%2Fb%2Bc%3D1234", "?k=[hidden]"),
    ],
)
def test_a_credential_is_hidden_when_quoted_and_an_ordinary_word_is_not(read, env, said, shown):
    assert read({"a": {"command": "x", "env": env}})[0].without_credentials(said) == shown


def test_keys_in_any_case(read):
    (server,) = read({"a": {"Command": "x", "Args": ["y"]}, "b": {"Disabled": "True"}})

    assert (server.command, server.args) == ("x", ["y"])


def test_check_reads_the_file(tmp_path, settings):
    settings.HITL_MCP_SERVERS = tmp_path / "absent.json"

    with pytest.raises(ImproperlyConfigured, match="cannot be read"):
        call_command("check")


def test_a_server_cannot_have_a_hosted_agents_name(read, tmp_path, settings):
    read({"Chat": {"command": "x"}})
    settings.HITL_AGENTS, settings.HITL_MCP_SERVERS = PROJECT, tmp_path / "mcp.json"

    with pytest.raises(ImproperlyConfigured, match="also the name of an agent"):
        mcp_servers()


def test_with_servers_there_is_one_web_process_unless_more_are_asked_for(monkeypatch):
    monkeypatch.delenv("WEB_CONCURRENCY", raising=False)
    assert environment.web_processes() == 2
    monkeypatch.setenv("HITL_MCP_SERVERS", "mcp.json")
    assert environment.web_processes() == 1
    monkeypatch.setenv("WEB_CONCURRENCY", "3")
    assert environment.web_processes() == 3
