"""The client as pip installs it, with nothing beside it but httpx and what that needs."""

import json
import shutil
import subprocess
import sys
import sysconfig
from importlib import import_module
from pathlib import Path

import pytest

from tests.system.test_installed import CHECKOUT, as_git_url, as_wheel, run

NEEDED = ["httpx", "httpcore", "h11", "anyio", "idna", "certifi", "typing_extensions"]


@pytest.mark.parametrize("form", ["wheel", "git_url"])
def test_it_installs_and_works(form, env, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        CHECKOUT / "client", source / "client", ignore=shutil.ignore_patterns(".*", "__pycache__")
    )
    is_wheel = form == "wheel"
    target = (
        as_wheel(source / "client") if is_wheel else f"{as_git_url(source)}#subdirectory=client"
    )
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    packages = next(tmp_path.glob("venv/lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))  # for pip and hatchling
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"]
    run(tmp_path / "venv/bin/python", "-m", "pip", "install", *options, target, cwd=tmp_path)
    (packages / "borrowed.pth").unlink()
    shutil.rmtree(source)
    for name in NEEDED:
        file = Path(import_module(name).__file__)
        place = file.parent if file.name == "__init__.py" else file
        (packages / place.name).symlink_to(place)

    event = json.dumps({"tool_name": "Read", "tool_input": {}}).encode()
    out = subprocess.check_output(tmp_path / "venv/bin/hitl-hook", input=event, env=env)

    assert json.loads(out)["hookSpecificOutput"]["permissionDecision"] == "allow"
    assert (packages / "hitl_client/py.typed").exists()
    assert (packages / "hitl_client/openai_agents/pauses.py").exists()
