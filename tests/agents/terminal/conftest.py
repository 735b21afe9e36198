import io
import json
import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from textwrap import dedent

import pytest
from django.core.management import ManagementUtility

from agents.loading.manifest import EXAMPLES

END_OF_INPUT = "\x04"
TOOLS = """
from hitl_site.sdk import guarded

paid = []

@guarded(cost="args.amount", secret=["card"])
def pay(amount: float, card: str = "") -> str:
    paid.append((amount, card))
    return "paid"
"""
PAYMENT = """
name: payment
state: {amount: 300, card: "4000123412341234"}
nodes:
  - {name: prepare, run: pass}
  - name: pay
    uses: till:pay
    with: {amount: "{{ state.amount }}", card: "{{ state.card }}"}
"""


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def events(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def hitl(desk, capsys, monkeypatch, tmp_path):
    """Runs a command in this process. `typed` lines come through a pseudo-terminal."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(*args, piped="", typed=None, stays_open=False):
        with ExitStack() as stack:
            if typed is None:
                data = piped if isinstance(piped, bytes) else piped.encode()
                stdin = io.TextIOWrapper(io.BytesIO(data), "utf-8", "surrogateescape")
            else:
                keyboard, terminal = os.openpty()
                stack.callback(os.close, keyboard)
                stdin = stack.enter_context(os.fdopen(terminal))
                keys = "".join(f"{line}\n" for line in typed)
                os.write(keyboard, (keys if stays_open else keys + END_OF_INPUT).encode())
            monkeypatch.setattr(sys, "stdin", stdin)
            try:
                ManagementUtility(["hitl", *map(str, args)]).execute()
                code = 0
            except SystemExit as stop:
                code = stop.code
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    def save(text, name="flow.yaml"):
        (tmp_path / name).write_text(dedent(text))
        return name

    return save


@pytest.fixture
def triage():
    return EXAMPLES.with_name("triage.yaml")


@pytest.fixture
def interview():
    return EXAMPLES.with_name("interview.yaml")


@pytest.fixture
def payment(write, desk):
    """A workflow that pays $300. `paid()` lists the calls that really ran."""
    desk.publish("confirm_from: 1000")
    write(TOOLS, "till.py")
    yield write(PAYMENT, "payment.yaml")
    sys.modules.pop("till", None)


@pytest.fixture
def paid():
    return lambda: sys.modules["till"].paid
