"""Everything the terminal prints passes through here, so that it stays plain text."""

import io
import json
import os
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, Literal, TextIO

import click

from approvals.values.text import as_text, spell_out

Format = Literal["pretty", "raw", "json", "stream"]


class Screen:
    def __init__(self, format: Format) -> None:
        self.format, self.out, self.errors = format, sys.stdout, sys.stderr
        self.prints_json = format in ("json", "stream")
        # Someone at a terminal must see the question even if the output goes to a file.
        is_unseen = sys.stdin.isatty() and not sys.stdout.isatty()
        self.dialog = self.errors if self.prints_json or is_unseen else self.out

    def say(self, text: str = "", *, end: str = "\n", bold: bool = False) -> None:
        """What someone needs in order to answer."""
        if self.format != "stream":
            plain = spell_out(text)
            bold = bold and self.format == "pretty"
            _write(self.dialog, (click.style(plain, bold=True) if bold else plain) + end)

    def quote(self, title: str, value: Any) -> None:
        """Indented, so that an agent's text cannot pass for one of our prompts."""
        if self.format == "raw":
            self.say(as_text(value))
        else:
            self.say(titled(title, value))

    def remark(self, text: str) -> None:
        if self.format == "pretty":
            _write(self.dialog, click.style(spell_out(text), dim=True) + "\n")

    def warn(self, text: str) -> None:
        _write(self.errors, click.style(spell_out(text), fg="red") + "\n")

    def result(self, text: str) -> None:
        if not self.prints_json:
            _write(self.out, spell_out(text) + "\n")

    def event(self, type: str, **details: Any) -> None:
        self.json_line({"type": type, **details})

    def json_line(self, value: Any) -> None:
        if self.prints_json:
            _write(self.out, json.dumps(value) + "\n")  # ASCII, so no control character survives

    @contextmanager
    def agent_prints_aside(self) -> Iterator[None]:
        """What a node prints goes to standard error, as plain text."""
        writer = _PlainWriter(self.errors)
        aside = io.TextIOWrapper(writer, "utf-8", "backslashreplace", write_through=True)
        with redirect_stdout(aside), redirect_stderr(aside):
            yield


def titled(title: str, value: Any) -> str:
    text = as_text(value, indent=2)
    return f"{title}:\n{textwrap.indent(text, '  ')}" if "\n" in text else f"{title}: {text}"


class _PlainWriter(io.RawIOBase):
    name = "<stderr>"

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        _write(self.stream, spell_out(str(data, "utf-8", "backslashreplace")))
        return len(data)

    def fileno(self) -> int:
        return self.stream.fileno()


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    try:
        click.echo(text.encode(encoding, "backslashreplace").decode(encoding), stream, nl=False)
    except BrokenPipeError:
        # As in `hitl run --stream | head -1`. The run must not fail because its reader left.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
