from pathlib import Path

from django.core.management import CommandError

from approvals.core.catalog import known_tools
from approvals.policy.document import Policy
from approvals.policy.policy_file import load_policy
from approvals.policy.validation import InvalidPolicy
from approvals.values.located_yaml import MAX_BYTES


def read_policy(file: Path) -> Policy:
    try:
        with file.open("rb") as source:
            return load_policy(source.read(MAX_BYTES + 1), known_tools())
    except OSError as error:
        raise CommandError(f"{file} cannot be read: {error.strerror}.") from None
    except InvalidPolicy as invalid:
        raise CommandError(
            f"{file} was refused, and the policy in force stays.\n{invalid}"
        ) from None
