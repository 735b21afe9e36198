"""The examples in docs/workflows.md do what it says."""

import re
import shlex
from pathlib import Path

from approvals.models import Run

MANUAL = (Path(__file__).parents[2] / "docs" / "workflows.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def test_every_example_prints_what_the_manual_shows(hitl, write):
    for text in blocks("yaml"):
        write(text, name=text.splitlines()[0].removeprefix("# "))
    codes = []

    for example in "".join(blocks("console")).split("$ ")[1:]:
        command, *shown = example.splitlines()
        piped, _, arguments = command.rpartition("hitl ")
        if "RUN" in arguments:
            arguments = arguments.replace("RUN", Run.objects.first().short_id)
        done = hitl(*shlex.split(arguments), piped=piped.removeprefix("echo ").removesuffix("| "))
        codes.append(done.code)
        assert [line for line in done.out.splitlines() if line in shown] == shown

    assert codes == [3, 0, 0]
