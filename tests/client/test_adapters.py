"""Each adapter with its real framework, in its own environment. The checks are in programs/."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
ENVIRONMENTS = Path(__file__).parents[2] / ".venv" / "frameworks"
FRAMEWORKS = ["langchain", "openai_agents", "pydantic_ai"]


def checks_in(file):
    return re.findall(r"^def check_(\w+)", (PROGRAMS / file).read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def programs(env, tmp_path_factory):
    if not all((ENVIRONMENTS / name / "installed").exists() for name in FRAMEWORKS):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Run `make frameworks` first.")
    running = {
        name: subprocess.Popen(
            [ENVIRONMENTS / name / "bin/python", PROGRAMS / f"for_{name}.py"],
            cwd=tmp_path_factory.mktemp(name),
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for name in FRAMEWORKS
    }
    yield running
    for process in running.values():
        with process:
            process.kill()


@pytest.mark.parametrize(
    ("framework", "check"),
    [
        (name, check)
        for name in FRAMEWORKS
        for check in checks_in("checks.py") + checks_in(f"for_{name}.py")
    ],
)
def test_adapter(programs, reviewer, framework, check):
    print(f"check_{check}", file=programs[framework].stdin, flush=True)

    if problem := json.loads(programs[framework].stdout.readline() or '"The program exited."'):
        pytest.fail(problem, pytrace=False)


def test_the_sub_agent_that_deepagents_adds_is_reviewed(env, reviewer):
    """In our own environment, whose Python gets a later LangChain than the client's oldest does."""
    command = [sys.executable, PROGRAMS / "for_deepagents.py"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
