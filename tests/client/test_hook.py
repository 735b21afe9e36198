"""`hitl-hook` as a process. Only exit status 2 or a `deny` stops Claude Code."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import free_port

HOOK = Path(sys.executable).with_name("hitl-hook")
EVENT = {
    "session_id": "abc",
    "transcript_path": "transcript.jsonl",
    "cwd": "/project",
    "hook_event_name": "PreToolUse",
    "tool_name": "Bash",
    "tool_input": {"command": "rm -r build"},
}
SAID = {"role": "user", "content": "Räum auf"}


@pytest.fixture
def start(env, tmp_path):
    def start(*flags, stdin=None, **settings):
        (tmp_path / "stdin").write_text(json.dumps(EVENT) if stdin is None else stdin)
        with (tmp_path / "stdin").open() as file:
            streams = {"stdin": file, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            return subprocess.Popen([HOOK, *flags], env=env | settings, cwd=tmp_path, **streams)

    return start


def decision(process):
    out, errors = process.communicate(timeout=90)
    assert process.returncode == 0, errors
    found = json.loads(out)["hookSpecificOutput"]
    assert found.pop("hookEventName") == "PreToolUse"
    return found.pop("permissionDecision"), found.pop("permissionDecisionReason"), found


def why_blocked(process):
    out, errors = process.communicate(timeout=90)
    assert (process.returncode, out) == (2, b"")
    return errors.decode()


def test_an_approval_with_the_transcript(start, reviewer, tmp_path):
    lines = [json.dumps({"type": "user", "message": SAID}), '{"type": "summary"}', '{"half']
    (tmp_path / "transcript.jsonl").write_text("\r\n".join(lines), encoding="utf-8-sig")
    process = start()
    review = reviewer.decide()

    assert decision(process) == ("allow", "Approved in HITL Review.", {})
    assert review["context"] == {"messages": [SAID], "cwd": "/project"}
    assert reviewer.last_action("released")["session"].endswith(":abc")
    assert reviewer.actions()[-1]["agent"] == "claude-code"


def test_an_edit(start, reviewer):
    process = start()
    reviewer.decide(edit={"command": "rm -r build/tmp"})

    verdict, _, more = decision(process)
    assert (verdict, more["updatedInput"]) == ("allow", {"command": "rm -r build/tmp"})
    assert more["additionalContext"].startswith("A reviewer changed command")


def test_a_rejection_and_an_answer_deny(start, reviewer):
    process = start()
    reviewer.decide("reject", reason="Keep it")
    assert decision(process) == ("deny", "Rejected: Bash did not run. Reason: Keep it", {})

    process = start()
    reviewer.decide("answer", answer="It is gone")
    assert decision(process)[:2] == (
        "deny",
        "Bash did not run. A reviewer answered instead: It is gone",
    )


def test_a_timeout_denies_and_withdraws(start, reviewer):
    verdict, reason, _ = decision(start("--timeout", "0.5"))

    assert (verdict, "timed out" in reason) == ("deny", True)
    reviewer.last_action("cancelled")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_blocks_and_withdraws(start, reviewer, number):
    process = start()
    reviewer.next_review()
    process.send_signal(number)

    assert number.name in why_blocked(process)
    reviewer.last_action("cancelled")


@pytest.mark.parametrize(
    ("flags", "given", "said"),
    [
        ([], {"stdin": ""}, "not JSON"),
        ([], {"stdin": "[]"}, "tool_name and tool_input"),
        ([], {"stdin": json.dumps(EVENT | {"tool_input": {"n": float("nan")}})}, "the number nan"),
        ([], {"stdin": json.dumps(EVENT | {"hook_event_name": "PostToolUse"})}, "for PreToolUse"),
        ([], {"HITL_URL": ""}, "Set HITL_URL"),
        ([], {"HITL_TOKEN": "wrong"}, "does not accept the token"),
        (["--timeout", "nan"], {}, "number of seconds"),
        (["--tiemout", "5"], {}, "unrecognized"),
    ],
)
def test_its_own_errors_block(start, flags, given, said):
    assert said in why_blocked(start(*flags, **given))


def test_an_unreachable_site_blocks(start):
    process = start("--timeout", "0.3", HITL_URL=f"http://127.0.0.1:{free_port()}")
    assert "could not be reached" in why_blocked(process)


def test_a_broken_install_blocks(start, tmp_path):
    (tmp_path / "httpx.py").write_text("raise ImportError('httpx is broken')")
    assert "httpx is broken" in why_blocked(start(PYTHONPATH=str(tmp_path)))
