"""Log lines that name their run, show no secret, and cannot be forged by the text in them."""

import logging
import os
import re
import time
from collections.abc import Iterator
from urllib.parse import unquote

from approvals.core.log_context import current_run_id, secrets_in_use
from approvals.values.secret_search import cards_in
from approvals.values.secrets import CREDENTIAL_NAME, HIDDEN, Entry, Secrets
from approvals.values.text import spell_out

CONTINUED = "\n    | "
# A shorter value, such as "true", would be hidden in all sorts of other places.
SHORTEST_VARIABLE = 8

_NAMES_A_SECRET = re.compile(rf"KEY$|{CREDENTIAL_NAME.pattern}", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"(://[^\s:/]{0,256}:)(\S{1,1024})(?=@)")
# The first group of each stays.
_SECRET_FORMS = (
    _PASSWORD_IN_URL,
    re.compile(r"(hitl_(?:scim_)?)[\w-]{43}(?![\w-])"),
    re.compile(r"(whsec_)[\w+/=]+"),
    re.compile(r"\b(xoxb-|xapp-)[\w-]+"),
    re.compile(r"(\bBearer )[\w.~+/=-]{8,}", re.IGNORECASE),
    re.compile(r"(\bpassword=)[^\s&]+", re.IGNORECASE),
    re.compile(r"((?:/|%2F)(?:reset|link)(?:/|%2F))[\w-]+(?:/|%2F)[\w-]+"),
    re.compile(r"(Failing row contains )(?s:.*?)\)\.$", re.MULTILINE),  # PostgreSQL quotes it all
)


class SafeFormatter(logging.Formatter):
    """Only a record's first line starts at the margin."""

    def format(self, record: logging.LogRecord) -> str:
        at = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        run = f" run={run_id}" if (run_id := current_run_id()) else ""
        parts = [_message(record)]
        if record.exc_info:
            parts.append(self.formatException(record.exc_info))
        if record.stack_info:
            parts.append(record.stack_info)
        body = without_secrets("\n".join(parts)).rstrip()
        text = f"{at}.{record.msecs:03.0f}Z {record.levelname} {record.name}{run}: {body}"
        return CONTINUED.join(map(spell_out, re.split(r"\r?\n", text)))


def without_secrets(text: str) -> str:
    others = Secrets(
        Entry("secret", found) for found in (*_secrets_in_environment(), *cards_in(text))
    )
    for secrets in (*secrets_in_use(), others):
        text = secrets.blank(text, HIDDEN)
    for form in _SECRET_FORMS:
        text = form.sub(rf"\1{HIDDEN}", text)
    return text


def _message(record: logging.LogRecord) -> str:
    try:
        return record.getMessage()
    except Exception:  # logging would print the arguments itself, unmasked
        return f"{record.msg} {record.args}"


def _secrets_in_environment() -> Iterator[str]:
    """Read each time, since an agent's .env file is loaded late."""
    for name, value in os.environ.copy().items():
        found = [value.strip()] if _NAMES_A_SECRET.search(name) else []
        if in_url := _PASSWORD_IN_URL.search(value):
            found += [in_url[2], unquote(in_url[2])]
        yield from (secret for secret in found if len(secret) >= SHORTEST_VARIABLE)
