"""The product as pip installs it, away from the checkout."""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.servers import require_program
from tests.support.site import Site
from tests.support.waiting import wait_for

CHECKOUT = Path(__file__).parents[2]
PACKAGED = ["hitl_site", "agents", "approvals", "templates", "static"]


def run(*command, cwd):
    subprocess.run(list(map(str, command)), cwd=cwd, check=True)


def copy_of_the_source(folder):
    for name in PACKAGED:
        shutil.copytree(CHECKOUT / name, folder / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    return folder


def as_wheel(source):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=source)
    return next(source.glob("dist/*.whl"))


def as_git_url(source):
    git = [require_program("git", "git"), "-c", "user.name=Test", "-c", "user.email=t@example.com"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        run(*git, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module", params=[as_wheel, as_git_url])
def program(request, tmp_path_factory):
    """It borrows the tests' dependencies, but not their link to the checkout."""
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    packages = next(folder.glob("venv/lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"]
    target = request.param(copy_of_the_source(folder / "source"))
    run(folder / "venv/bin/python", "-m", "pip", "install", *options, target, cwd=folder)
    shutil.rmtree(folder / "source")
    assert (packages / "hitl_site" / "templates" / "base.html").is_file()
    return folder / "venv/bin/hitl"


@pytest.mark.long("git_url", "production")
def test_the_demo_works_with_its_styles(program, mode, tmp_path):
    with Site(tmp_path, mode, program, HITL_EXAMPLES=1) as site:
        site.start("--demo")

        assets = re.findall(r'"(/static/[^"]+)"', site.http.get(f"{site.url}/login/").text)
        assert "/static/hitl.css" in assets
        assert {site.http.get(site.url + asset).status_code for asset in assets} == {200}
        wait_for(lambda: "issue_refund" in site.get("/reviews").text, "the demo's refund")
