import pytest

from tests.faults.sites import IN_FULL


def pytest_collection_modifyitems(config, items):
    left_out = [item for item in items if item.get_closest_marker("all_faults") and not IN_FULL]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture
def report(request, capsys):
    """`make faults` prints what was measured."""

    def print_line(text):
        if IN_FULL:
            with capsys.disabled():
                print(f"\n{request.node.name}: {text}")

    return print_line
