"""Read the file that `HITL_MCP_SERVERS` names."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from django.core.exceptions import ImproperlyConfigured
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from approvals.policy.vocabulary import fold
from approvals.values.changes import problem_in
from approvals.values.secrets import HIDDEN
from approvals.values.strict_json import parse_json

# A shorter value, such as "true", would be hidden in all sorts of other places.
SHORTEST_CREDENTIAL = 8
LONGEST_PLAIN_WORD = 16

_NAME = re.compile(r"[\w-]{1,100}")
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_CREDENTIAL = re.compile(
    r".*(?:key|token|secret|password|passwd|passphrase|credential|cookie)s?|pass|pat|auth|authorization"
)
# As the last word of a name, such as AUTH_TYPE, these show that the value only describes one.
_DESCRIBING = re.compile(
    r"dir|domain|endpoint|field|header|host|id|method|mode|name|path|prefix|provider|realm|region"
    r"|scopes?|type|user|username"
)
_PAIR = re.compile(r"([\w-]+) *[=:] *(.*)")
_PASSWORD_IN_URL = re.compile(r"://[^\s:/]*:(\S+)@")


class Server(BaseModel):
    # Clients keep settings of their own in this file, such as `autoApprove`.
    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    name: str
    type: str = ""
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: Path = Path()
    url: str = ""
    headers: dict[str, str] = {}
    variables: dict[str, str] = {}  # those of the site that its entry uses

    @model_validator(mode="after")
    def _is_reachable(self) -> Self:
        self.command, self.url = self.command.strip(), self.url.strip()
        self.headers = {name.strip(): value.strip() for name, value in self.headers.items()}
        if bool(self.command) == bool(self.url):
            raise ValueError("Give either a command or a url")
        if self.url and not re.match(r"(?i)https?://[^/\s]", self.url):
            raise ValueError("The url must start with http:// or https://")
        if fold(self.type) == "sse":
            raise ValueError("The old SSE transport is not supported. Use its Streamable HTTP url")
        if not all(text.isascii() and text.isprintable() for text in self.headers.values()):
            raise ValueError("A header may hold only printable ASCII")
        return self

    @cached_property
    def credentials(self) -> re.Pattern[str] | None:
        """Finds them in a text. The group that matches is what comes before one, and stays."""
        named = [pair for pair in self._credentials() if len(pair[1]) >= SHORTEST_CREDENTIAL]
        named.sort(key=lambda pair: -len(pair[1]))  # one may hold another
        return re.compile("|".join(starmap(_pattern, named))) if named else None

    def _credentials(self) -> Iterator[tuple[str, str]]:
        """Each with its name. A password in an address has none."""
        options = pairwise(self.args)
        named = [*self.env.items(), *self.headers.items(), *parse_qsl(urlsplit(self.url).query)]
        named += [(flag, value) for flag, value in options if flag.startswith("-")]
        named += [(pair[1], pair[2]) for arg in self.args if (pair := _PAIR.fullmatch(arg))]
        named += self.variables.items()
        for name, value in named:
            is_a_place = re.match(r"[~.]?/|https?://|--", value)
            if _names_a_credential(name) and not is_a_place:
                yield name, re.sub(r"(?i)^(bearer|basic|token) +", "", value.strip())
        for text in (self.url, *self.args, *self.env.values()):
            for password in _PASSWORD_IN_URL.findall(text):
                yield from (("", password), ("", unquote(password)))

    def without_credentials(self, value: Any) -> Any:
        """A server may quote its own token in an error, or list its environment."""
        if not self.credentials:
            return value
        if isinstance(value, dict):
            hide = self.without_credentials
            return {hide(key): hide(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.without_credentials(item) for item in value]
        if not isinstance(value, str):
            return value
        return self.credentials.sub(lambda found: found[found.lastindex or 0] + HIDDEN, value)


def _names_a_credential(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    return any(map(_CREDENTIAL.fullmatch, words)) and not _DESCRIBING.fullmatch(words[-1])


def _pattern(name: str, value: str) -> str:
    if len(value) <= LONGEST_PLAIN_WORD and value.isalpha() and value.islower():
        # Such as "postgres", which elsewhere is just that word.
        return rf"({re.escape(name)}\W{{1,8}}(?:Bearer )?){value}\b" if name else f"(:){value}(?=@)"
    as_json = (json.dumps(value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False))
    forms = sorted({value, quote(value, safe=""), *as_json}, key=len, reverse=True)
    return f"()(?:{'|'.join(map(re.escape, forms))})"


def read_servers(file: Path, variables: Mapping[str, str]) -> list[Server]:
    """`${NAME}` in a value is taken from `variables`. Paths are relative to the file."""
    try:
        return list(_servers_in(parse_json(file.read_bytes()), file.parent, variables))
    except OSError as error:
        problem = f"It cannot be read. {error.strerror}."
    except ValueError as error:
        problem = str(error)
    raise ImproperlyConfigured(f"HITL_MCP_SERVERS names {file}. {problem}")


def _servers_in(document: Any, folder: Path, variables: Mapping[str, str]) -> Iterator[Server]:
    entries = document.get("mcpServers") if isinstance(document, dict) else None
    if not isinstance(entries, dict):
        raise ValueError('It must look like {"mcpServers": {"NAME": {"command": "…"}}}.')
    taken = set()
    for name, entry in ((name.strip(), entry) for name, entry in entries.items()):
        if not isinstance(entry, dict):
            raise ValueError(f"{name}: Give an object with a command or a url.")
        given = {fold(key): value for key, value in entry.items() if value is not None}
        if fold(str(given.get("disabled"))) == "true":
            continue
        if not _NAME.fullmatch(name):
            raise ValueError(f"{name!r}: A name may have up to 100 letters, digits, - and _.")
        if fold(name) in taken:
            raise ValueError(f"Two servers are named {name!r}.")
        taken.add(fold(name))
        used = {n: variables[n] for n, _ in _VARIABLE.findall(str(given)) if n in variables}
        try:
            server = Server(**_expanded(given, used) | {"name": name, "variables": used})
        except ValidationError as error:  # its own text would quote the credentials
            raise ValueError(problem_in(error.errors()[0], name)) from None
        server.cwd = folder / server.cwd.expanduser()
        yield server


def _expanded(value: Any, variables: Mapping[str, str]) -> Any:
    def value_of(found: re.Match[str]) -> str:
        if (text := variables.get(found[1]) or found[2]) is None:
            raise ValueError(f"It uses the variable {found[1]}, which is not set.")
        return text

    if isinstance(value, dict):
        return {key: _expanded(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, variables) for item in value]
    return _VARIABLE.sub(value_of, value) if isinstance(value, str) else value
