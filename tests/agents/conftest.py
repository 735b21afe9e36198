import pytest

from tests.agents.kit import Bank


@pytest.fixture
def bank():
    return Bank()
