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


def dump_policy(policy: Policy) -> str:
    return yaml.safe_dump(policy.to_json(), sort_keys=False, allow_unicode=True, width=10_000)
