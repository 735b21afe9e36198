from random import Random

import pytest

from approvals.core.actions import spot_checks
from tests.approvals.policy.lab import Lab


@pytest.fixture
def lab(desk, monkeypatch):
    monkeypatch.setattr(spot_checks, "_chance", Random(0))
    return Lab(desk)
