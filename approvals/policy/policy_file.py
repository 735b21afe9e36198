"""The policy as a YAML file."""

from collections.abc import Sequence
from dataclasses import replace

import yaml

from approvals.policy.document import Policy
from approvals.policy.validation import InvalidPolicy, KnownTool, Problem, parse_policy
from approvals.values.located_yaml import YamlError, read_yaml


def load_policy(source: bytes | str, tools: Sequence[KnownTool] = ()) -> Policy:
    try:
        file = read_yaml(source)
    except YamlError as error:
        raise InvalidPolicy([Problem((), error.cause, error.line)]) from None
    if file.value is None:
        raise InvalidPolicy([Problem((), "The file is empty. For the defaults, write {}.")])
    try:
        return parse_policy(file.value, tools)
    except InvalidPolicy as invalid:
        located = [replace(p, line=file.line_of(p.path)) for p in invalid.problems]
        raise InvalidPolicy(located) from None


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # Left to itself, the library folds unusual line breaks into spaces.
        is_printable = text.replace("\n", "").isprintable()
        is_plain = is_printable and text.lower() not in ("true", "false")
        style = '"' if not is_plain else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def dump_policy(policy: Policy) -> str:
    document = policy.to_json()
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000)
