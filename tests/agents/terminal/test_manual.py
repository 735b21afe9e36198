"""The examples in docs/workflows.md do what it says."""

import shlex

from approvals.models import Run
from tests.support.manual import examples


def test_every_example_prints_what_the_manual_shows(hitl, write):
    for text in examples("workflows.md", "yaml"):
        write(text, name=text.splitlines()[0].removeprefix("# "))
    codes = []

    for example in "".join(examples("workflows.md", "console")).split("$ ")[1:]:
        command, *shown = example.splitlines()
        piped, _, arguments = command.rpartition("hitl ")
        if "RUN" in arguments:
            arguments = arguments.replace("RUN", Run.objects.first().short_id)
        done = hitl(*shlex.split(arguments), piped=piped.removeprefix("echo ").removesuffix("| "))
        codes.append(done.code)
        assert [line for line in done.out.splitlines() if line in shown] == shown

    assert codes == [3, 0, 0]
