"""A workflow's file, which can name the line of anything in it."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

import yaml

from approvals.values.changes import Path as YamlPath
from approvals.values.located_yaml import MAX_BYTES, YamlError, read_yaml


class WorkflowError(Exception):
    """Its message starts with the file and the line."""


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._content = read_start(path)
            self.yaml = read_yaml(self._content)
        except OSError as error:
            raise self.error_at(None, f"{error.strerror}.") from None
        except YamlError as error:
            raise self.error_at(error.line, error.cause) from None

    def text_under(self, key: str) -> str:
        """A top-level value, read without checking the rest."""
        document = self.yaml.value if isinstance(self.yaml.value, dict) else {}
        return str(document.get(key) or "").strip()

    def error(self, place: YamlPath, cause: str) -> WorkflowError:
        return self.error_at(self.yaml.line_of(place) or 1, cause)

    def error_at(self, line: int | None, cause: str) -> WorkflowError:
        return WorkflowError(f"{self.path}{f', line {line}' if line else ''}: {cause}")

    def first_line_of_text(self, place: YamlPath, text: str) -> int:
        """A block of text starts on the line below its key, and other text beside it."""
        key_line = self.yaml.line_of(place) or 1
        for token in yaml.scan(self._content):
            line = token.start_mark.line + 1
            if isinstance(token, yaml.ScalarToken) and line >= key_line and token.value == text:
                return int(line + (token.style in ("|", ">")))
        return key_line


def read_start(path: Path) -> bytes:
    """All of a file that is small enough, and enough of any other to tell that it is not."""
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    by_folded = {option.casefold(): option for option in known}
    close = get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]}?" if close else ""
