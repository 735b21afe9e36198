import io
import re
import socket
from importlib.metadata import version

import pytest
from django.core.management import CommandError, call_command, get_commands

from approvals.accounts.users import user_for_token
from approvals.models import ApiToken, User
from hitl_site import cli
from tests.support.site import Site


@pytest.fixture
def hitl(db, monkeypatch):
    def run(*arguments, typed=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        call_command(*arguments, stdout=(printed := io.StringIO()))
        return printed.getvalue()

    return run


@pytest.mark.parametrize(
    "typed", ["two good words", "two good words\r\n", "\ufefftwo good words\n"]
)
def test_a_piped_password_is_read_as_editors_save_it(hitl, typed):
    hitl("adduser", "lead", "--role", "Admin", "--password-stdin", typed=typed)

    assert User.objects.get(role="admin").check_password("two good words")


def test_without_a_password_a_user_has_only_tokens_which_are_stored_hashed(hitl):
    hitl("adduser", "shop", "--role", "agent", "--group", "Finance", "--group", " finance")

    (token,) = hitl("token", "SHOP").splitlines()

    account = user_for_token(token)
    assert not account.has_usable_password()
    assert [group.name for group in account.groups.all()] == ["Finance"]
    assert token not in str(ApiToken.objects.values().get())


@pytest.mark.parametrize(
    ("arguments", "typed", "message"),
    [
        (["adduser", "TAKEN", "--role=agent"], "", "already a user with this name"),
        (["adduser", "a b", "--role=agent"], "", "Enter a valid username"),
        (["adduser", "new", "--role=admin", "--password-stdin"], "\n", "holds no password"),
        (["adduser", "new", "--role=admin", "--password-stdin"], "short", "too short"),
        (["adduser", "night-shift", "--role=admin", "--password-stdin"], "night-shift", "similar"),
        (["serve", "--port=65536"], "", "--port must be from 1 to 65535"),
        (["token", "nobody"], "", "There is no user 'nobody'"),
    ],
)
def test_a_mistake_is_named(hitl, arguments, typed, message):
    hitl("adduser", "taken", "--role=agent")

    with pytest.raises(CommandError, match=message):
        hitl(*arguments, typed=typed)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"DATABASE_URL": "postgres:///x"}, "REDIS_URL is not set"),
        (
            {"DATABASE_URL": "postgres:///x", "REDIS_URL": "redis://x"},
            "HITL_SECRET_KEY is required",
        ),
        ({"HITL_BASE_URL": "review.example.com"}, "Write it like https://review.example.com"),
        (
            {"DATABASE_URL": "postgres://a:b/c@db/x", "REDIS_URL": "redis://x"},
            "DATABASE_URL cannot be read as an address",
        ),
        ({"HITL_CORS_ORIGINS": "https://a.example, *"}, "Write each like https://chat.example"),
        ({"HITL_TIME_LIMIT": "1h"}, "Set it to a number of seconds"),
        ({"HITL_LOG_LEVEL": "loud"}, "Use debug, info, warning or error"),
        ({"HITL_EXAMPLES": "maybe"}, "Set it to 1 or 0"),
        ({"HITL_AGENTS": "missing.json"}, "missing.json: No such file"),
    ],
)
def test_a_wrong_setting_is_named_without_a_traceback(tmp_path, env, message):
    with Site(tmp_path, **env) as site:
        done = site.hitl("serve", "--port", site.port, check=False)

    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def printed_by(monkeypatch, capsys, *arguments):
    monkeypatch.setattr("sys.argv", ["hitl", *arguments])
    cli.main()
    return capsys.readouterr().out


@pytest.mark.parametrize("arguments", [[], ["--help"], ["help"]])
def test_the_help_lists_our_commands_and_not_djangos(monkeypatch, capsys, arguments):
    apps = ("hitl_site", "agents", "approvals")
    ours = {name for name, app in get_commands().items() if app in apps}
    printed = printed_by(monkeypatch, capsys, *arguments)

    assert set(re.findall(r"^  (\w+)", printed, re.M)) == ours - {"check", "migrate"}
    assert "Django's commands work too, such as check, migrate" in printed  # which we only extend


def test_the_version_is_ours_and_not_djangos(monkeypatch, capsys):
    assert printed_by(monkeypatch, capsys, "--version") == f"{version('hitl-review')}\n"


def test_a_port_in_use_is_named(site):
    with socket.create_server(("127.0.0.1", site.port)):
        done = site.hitl("serve", "--port", site.port, check=False)

    assert f"Cannot listen on 127.0.0.1:{site.port}" in done.stderr


def test_a_command_that_runs_no_graph_does_not_wait_for_langgraph(tmp_path):
    with Site(tmp_path, PYTHONPROFILEIMPORTTIME=1) as site:
        assert "langgraph" in site.hitl("migrate").stderr
        assert "langgraph" not in site.hitl("audit", "verify").stderr
