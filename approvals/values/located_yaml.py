"""Read YAML so that every value can be traced to its line."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from approvals.values.changes import Path
from approvals.values.strict_json import MAX_DEPTH

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000  # counted with aliases expanded
_TAG = "tag:yaml.org,2002:"
# These stay text. YAML would read 0100 as 64, and 1:30 as 90.
_OTHER_BASE = re.compile(r"[-+]?0[\d_]+$|.*:")


class YamlError(ValueError):
    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(f"line {line}: {cause}" if line else cause)
        self.cause = cause
        self.line = line


class _Loader(yaml.SafeLoader):
    """Only true and false are booleans, and dates stay text: NO is a word, or Norway."""

    yaml_implicit_resolvers = {
        first: [pair for pair in pairs if pair[0] not in (f"{_TAG}bool", f"{_TAG}timestamp")]
        for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if (getattr(event, "tag", None) or "").startswith("!"):  # YAML would drop the ! of `! a`
            line = event.start_mark.line + 1
            raise YamlError("Put quotes around a value that starts with !.", line)
        return super().compose_node(parent, index)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag in (f"{_TAG}int", f"{_TAG}float") and _OTHER_BASE.match(str(node.value)):
            return node.value
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):  # such as `!!int ten`
            cause = f"this is not a valid {node.tag.removeprefix(_TAG)}"
            raise yaml.MarkedYAMLError(problem=cause, problem_mark=node.start_mark) from None


_Loader.add_implicit_resolver(f"{_TAG}bool", re.compile("^(?:true|false)$", re.I), list("tTfF"))


@dataclass(frozen=True)
class YamlFile:
    value: Any
    lines: dict[Path, int]

    def line_of(self, path: Path) -> int | None:
        """The line of the path, or of the nearest thing around it that the file has."""
        while path and path not in self.lines:
            path = path[:-1]
        return self.lines.get(path)


def read_yaml(source: bytes | str) -> YamlFile:
    if len(source) > MAX_BYTES:
        raise YamlError(f"The file is larger than {MAX_BYTES:,} bytes.")
    lines: dict[Path, int] = {}
    try:
        loader = _Loader(source)
        root = loader.get_single_node()
        if root is None:
            return YamlFile(None, lines)
        _index(root, (), lines)
        return YamlFile(loader.construct_document(root), lines)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise YamlError(f"Not valid YAML: {cause}.", line) from None
    except yaml.reader.ReaderError as error:
        raise YamlError(
            f"Not UTF-8 text, at byte {error.position}: {error.reason}. Save it as UTF-8."
        ) from None
    except RecursionError:
        raise YamlError(f"Values may be nested at most {MAX_DEPTH} levels deep.") from None


def _index(node: yaml.Node, path: Path, lines: dict[Path, int]) -> None:
    if len(path) > MAX_DEPTH:
        raise RecursionError
    if len(lines) > MAX_VALUES:
        raise YamlError(f"The file expands to more than {MAX_VALUES:,} values.")
    if isinstance(node, yaml.MappingNode):
        children = [(str(key.value), key, value) for key, value in node.value]
    elif isinstance(node, yaml.SequenceNode):
        children = [(index, item, item) for index, item in enumerate(node.value)]  # type: ignore[misc]
    else:
        return
    for name, start, child in children:
        line = start.start_mark.line + 1
        if (*path, name) in lines:
            raise YamlError(f"The key {name!r} is already on line {lines[(*path, name)]}.", line)
        lines[(*path, name)] = line
        _index(child, (*path, name), lines)
