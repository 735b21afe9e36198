import pytest

from tests.faults.sites import IN_FULL


@pytest.fixture
def report(request, capsys):
    """`make faults` prints what was measured."""

    def print_line(text):
        if IN_FULL:
            with capsys.disabled():
                print(f"\n{request.node.name}: {text}")

    return print_line
