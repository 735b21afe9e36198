import io
import json
import logging
import threading
from urllib.parse import quote
from uuid import uuid4

import pytest
from django.contrib.auth.tokens import default_token_generator
from django.urls import reverse

from approvals.accounts.signing_in.configuration import replace_scim_token
from approvals.accounts.users import issue_token
from approvals.core.runs import control, leases
from hitl_site.logs import SafeFormatter
from hitl_site.sdk import guarded
from hitl_site.worker.runner import work_on
from tests.support.desk import user
from tests.support.project.workbench_graphs import one_step

SECRET = 'op"en \\ sésame'
logger = logging.getLogger("shop")


@pytest.fixture
def log():
    handler = logging.StreamHandler(written := io.StringIO())
    handler.setFormatter(SafeFormatter())
    logging.root.addHandler(handler)
    yield written.getvalue
    logging.root.removeHandler(handler)


@guarded(secret=["password"])
def log_in(password: str):
    logger.warning("%s %r %s %s", password, password, json.dumps(password), quote(password))
    thread = threading.Thread(target=logger.warning, args=["From a thread: %s", password])
    thread.start()
    thread.join()
    try:
        raise ValueError(f"{password} is wrong")
    except ValueError:
        logger.exception("No luck")


def sync_node(state):
    log_in(state["args"]["password"])


async def async_node(state):
    sync_node(state)


@pytest.mark.parametrize("node", [sync_node, async_node])
def test_a_graph_s_lines_name_the_run_and_hide_its_secrets(desk, log, node):
    desk.publish("tools: {log_in: {reversibility: reversible, impact: internal}}")

    run = desk.start(one_step(node), {"args": {"password": SECRET}})
    logger.warning("Afterwards")

    assert f"shop run={run.pk}: [hidden] '[hidden]' \"[hidden]\" [hidden]\n" in log()
    assert "From a thread: [hidden]" in log()
    assert "| ValueError: [hidden] is wrong" in log()
    assert "shop: Afterwards" in log()


def test_a_fault_that_escapes_the_runner_is_masked_too(desk, log, monkeypatch):
    def lose_the_database(*_, **__):
        raise OSError(f"could not store {SECRET}")

    run = control.start_run(
        desk.add_agent(one_step(sync_node)), {"args": {"password": SECRET}}, user("app")
    )
    monkeypatch.setattr(leases, "park", lose_the_database)
    monkeypatch.setattr(leases, "fail", lose_the_database)

    work_on(run.pk, 0, uuid4(), lambda *_: None)

    assert f"run={run.pk}: The run could not be advanced" in log()
    assert "could not store [hidden]" in log()
    assert "same" not in log()


def test_tokens_and_reset_links_are_hidden(db, log):
    token = issue_token(person := user("lead"), "test")
    link = reverse(
        "password_reset_confirm", args=["MQ", default_token_generator.make_token(person)]
    )

    logger.error("Got %s at %s", token, link)

    assert log().endswith(": Got hitl_[hidden] at /reset/[hidden]/\n")


def test_a_scim_token_is_hidden(db, log):
    logger.error("Got %s", replace_scim_token("test"))

    assert log().endswith(": Got hitl_scim_[hidden]\n")


def test_recovery_links_and_the_tokens_of_a_slack_app_are_hidden(log):
    logger.error("Got xoxb-1-a and xapp-1-b at %s", reverse("recover", args=[7, "d1x-9f"]))

    assert log().endswith(": Got xoxb-[hidden] and xapp-[hidden] at /login/link/[hidden]/\n")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgres://hitl:pw@db/hitl", "postgres://hitl:[hidden]@db/hitl"),
        ("redis://:p@w@cache:6379/0", "redis://:[hidden]@cache:6379/0"),
        ("smtp://me@example.com:pw@mail:587", "smtp://me@example.com:[hidden]@mail:587"),
        ("host=db password=pw user=hitl", "host=db password=[hidden] user=hitl"),
        ("Authorization: Bearer abc.def-123", "Authorization: Bearer [hidden]"),
        ("DETAIL:  Failing row contains (1, (a)).", "DETAIL:  Failing row contains [hidden]"),
        ("it was long/password", "it was [hidden]"),
        ("it was sk-0123456789", "it was [hidden]"),
        ("http://example.com:80/a hitl_site", "http://example.com:80/a hitl_site"),
    ],
)
def test_credentials_are_hidden(log, monkeypatch, text, shown):
    monkeypatch.setenv("DATABASE_URL", "postgres://hitl:long%2Fpassword@db/hitl")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789")

    logger.error("%s", text)

    assert log().endswith(f"shop: {shown}\n")


def test_a_call_with_the_wrong_arguments_is_still_masked():
    record = logging.makeLogRecord({"msg": "%d", "args": ("redis://:pw@cache",)})

    assert SafeFormatter().format(record).endswith("%d ('redis://:[hidden]@cache',)")


@pytest.mark.parametrize("line_end", ["\n", "\r", "\r\n", "\x0b", "\x1e", "\x85", "\u2028"])
def test_text_cannot_start_a_line_or_steer_a_terminal(line_end):
    text = f"a{line_end}2027-01-01T00:00:00.000Z ERROR forged\x1b[2J\x9b\u202e\ud800"

    # Not logged for real: pytest would keep the raw text, and cannot report a lone surrogate.
    raised = (ValueError, ValueError(text), None)
    record = logging.makeLogRecord({"msg": "%s", "args": (text,), "exc_info": raised})

    written = SafeFormatter().format(record)

    _, *rest = written.splitlines()
    assert rest
    assert all(line.startswith("    | ") and line.isprintable() for line in rest)
    assert "forged⟨U+001B⟩[2J⟨U+009B⟩" in written


@pytest.mark.parametrize("name", ["BANK_KEY", "DB_PASSWD", "X_JWT", "session_cookie"])
def test_the_value_of_a_variable_that_names_a_credential_is_hidden(log, monkeypatch, name):
    monkeypatch.setenv(name, "correct horse")

    logger.error("Got correct horse")

    assert log().endswith(": Got [hidden]\n")
