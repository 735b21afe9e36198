import json
import sys
from textwrap import dedent

import pytest

from agents.runtime.registry import load_agent


@pytest.fixture
def workflow(desk, tmp_path, monkeypatch):
    """`workflow(text)` puts a file in `langgraph.json`, loads it, and returns its agent's name."""
    monkeypatch.setattr(sys, "path", [*sys.path])

    def add(text, **manifest):
        content = text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode()
        (tmp_path / "flow.yaml").write_bytes(content)
        desk.manifest.write_text(json.dumps({"graphs": {"flow": "./flow.yaml"}, **manifest}))
        desk.settings.HITL_AGENTS = desk.manifest
        load_agent("flow")
        return "flow"

    yield add
    sys.modules.pop("flow_tools", None)
