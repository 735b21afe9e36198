import json
from pathlib import Path

import pytest

PROJECT = Path(__file__).parent / "project" / "langgraph.json"


class Ledger:
    """The file that the payer agent writes its effects to."""

    def __init__(self, path):
        self.path, self.hold = path, path.with_name(f"{path.name}.hold")
        path.touch()

    def input(self, amount, **more):
        return {"ledger": str(self.path), "amount": amount, **more}

    def lines(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()]


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger")
