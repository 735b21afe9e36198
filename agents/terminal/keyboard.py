"""Read what a person types, or what is piped in."""

import importlib
import signal
import sys
from contextlib import suppress
from typing import Any, NoReturn

from agents.terminal.screen import Screen


class NoAnswer(Exception):
    """The run stays parked, for the reason given."""


class Keyboard:
    def __init__(self, screen: Screen, timeout: float) -> None:
        self.screen, self.timeout = screen, timeout
        self.is_terminal = sys.stdin.isatty()
        if self.is_terminal:
            # Gives input() editing and history, and lifts the terminal's limit on a line's length.
            with suppress(ImportError):
                importlib.import_module("readline")

    def line(self, prompt: str) -> str:
        return self._exact_line(prompt).strip()

    def lines_until(self, last: str) -> str:
        lines = []
        while (line := self._exact_line("").rstrip()) != last:
            lines.append(line)
        return "\n".join(lines).strip("\n")

    def text(self, prompt: str) -> str:
        """Blank lines are passed over."""
        while not (typed := self.line(prompt)):
            pass
        return typed

    def choose(self, *options: str) -> str:
        """By its first letter or in full. There is no default for a stray Enter to pick."""
        menu = ", ".join(f"[{option[0]}]{option[1:]}" for option in options)
        while True:
            typed = self.text(f"{menu}: ").casefold()
            for option in options:
                if typed in (option, option[0]):
                    return option
            self.screen.warn(f"Type one of: {', '.join(options)}.")

    def _exact_line(self, prompt: str) -> str:
        previous = signal.signal(signal.SIGALRM, self._time_out)
        signal.setitimer(signal.ITIMER_REAL, self.timeout)
        try:
            typed = self._read(prompt).removeprefix("\ufeff")
            typed.encode()  # Python may have let bad bytes through as surrogates
        except EOFError:
            raise NoAnswer("The input ended.") from None
        except UnicodeError:
            raise NoAnswer("The input is not UTF-8 text.") from None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)
        return typed

    def _read(self, prompt: str) -> str:
        if self.is_terminal and self.screen.dialog is sys.stdout:
            return input(prompt)
        if self.is_terminal:
            self.screen.say(prompt, end="")
        if line := sys.stdin.readline():
            return line
        raise EOFError

    def _time_out(self, *_: Any) -> NoReturn:
        raise NoAnswer(f"No answer came within {self.timeout:g} s.")
