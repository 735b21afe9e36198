"""Read and check the environment variables that settings are made from."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parseaddr
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock

# How `hitl serve` tells gunicorn's processes its address. Not for users.
SERVED_AT = "_HITL_SERVED_AT"
# Before an agent's .env file adds to it. That may have a DATABASE_URL for the agent's own use.
AT_START = os.environ.copy()
_LOG_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR")
_PORTS = {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465}


def text(name: str) -> str:
    return os.environ.get(name, "").strip()


def path(name: str) -> Path | None:
    return Path(text(name)).expanduser().resolve() if text(name) else None


def flag(name: str) -> bool:
    value = text(name).casefold()
    if value not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise ImproperlyConfigured(f"{name} is {text(name)!r}. Set it to 1 or 0.")
    return value in ("1", "true", "yes", "on")


def log_level() -> str:
    level = text("HITL_LOG_LEVEL").upper() or "WARNING"
    if level not in _LOG_LEVELS:
        raise ImproperlyConfigured(
            f"HITL_LOG_LEVEL is {text('HITL_LOG_LEVEL')!r}. Use debug, info, warning or error."
        )
    return level


def web_processes() -> int:
    """Each would have its own copy of an MCP server, which may keep state between calls."""
    number = text("WEB_CONCURRENCY") or ("1" if path("HITL_MCP_SERVERS") else "2")
    if not (number.isdecimal() and int(number) > 0):
        raise ImproperlyConfigured(f"WEB_CONCURRENCY is {number!r}. Set it to 1 or more.")
    return int(number)


def time_limit() -> int:
    number = text("HITL_TIME_LIMIT") or "3600"
    if not (number.isdecimal() and len(number) <= 7 and int(number) > 0):
        raise ImproperlyConfigured(
            f"HITL_TIME_LIMIT is {number!r}. Set it to a number of seconds, from 1 to 9999999."
        )
    return int(number)


def is_production() -> bool:
    missing = [name for name in ("DATABASE_URL", "REDIS_URL") if not text(name)]
    if len(missing) == 1:
        raise ImproperlyConfigured(
            f"{missing[0]} is not set. Set both DATABASE_URL and REDIS_URL for production mode, "
            "or neither for embedded mode."
        )
    return not missing


def postgres() -> dict[str, Any]:
    if not text("DATABASE_URL").startswith(("postgres://", "postgresql://")):
        raise ImproperlyConfigured("DATABASE_URL must start with postgres:// or postgresql://.")
    with _readable_url("DATABASE_URL"):
        config = dict(environ.Env.db_url_config(text("DATABASE_URL")))
    if not config["NAME"]:
        raise ImproperlyConfigured("DATABASE_URL must end with a database's name, as in /hitl.")
    # Without a limit, a probe or a request would wait minutes for a host that is gone.
    limits = {"connect_timeout": 10, "tcp_user_timeout": 30_000, "keepalives_idle": 15}
    options = limits | config.get("OPTIONS", {})
    return config | {"ENGINE": "hitl_site.backends.postgres", "OPTIONS": options}


def redis() -> str:
    if not text("REDIS_URL").startswith(("redis://", "rediss://", "redis+socket://")):
        raise ImproperlyConfigured("REDIS_URL must start with redis:// or rediss://.")
    with _readable_url("REDIS_URL"):
        url = urlsplit(text("REDIS_URL"))
        _ = url.port
    if url.scheme != "rediss" or "ssl_cert_reqs" in parse_qs(url.query):
        return text("REDIS_URL")
    # Celery would accept any certificate.
    return url._replace(query=f"{url.query}&ssl_cert_reqs=required".lstrip("&")).geturl()


@contextmanager
def _readable_url(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError:  # its text may quote the password
        raise ImproperlyConfigured(
            f"{name} cannot be read as an address. Check its port, and percent-encode any "
            "/ ? # [ ] or % in its password."
        ) from None


def base_url() -> SplitResult:
    with _readable_url("HITL_BASE_URL"):
        url = urlsplit(text("HITL_BASE_URL").rstrip("/").lower())
        _ = url.port
    if url.geturl() and not _is_origin(url):
        raise ImproperlyConfigured(
            f"HITL_BASE_URL is {text('HITL_BASE_URL')!r}. "
            "Write it like https://review.example.com, with no path."
        )
    return url


def browser_origins() -> list[str]:
    origins = [given.strip().rstrip("/").lower() for given in text("HITL_CORS_ORIGINS").split(",")]
    for origin in filter(None, origins):
        with _readable_url("HITL_CORS_ORIGINS"):
            url = urlsplit(origin)
            _ = url.port
        if not _is_origin(url) or "*" in origin:
            raise ImproperlyConfigured(
                f"HITL_CORS_ORIGINS has {origin!r}. Write each like https://chat.example.com, "
                "with no path, and put commas between them."
            )
    # A browser leaves the usual port out.
    return [re.sub(r"^(http:.*):80$|^(https:.*):443$", r"\1\2", each) for each in origins if each]


def _is_origin(url: SplitResult) -> bool:
    has_more = url.path or url.query or url.fragment or url.username
    return bool(url.scheme in ("http", "https") and url.hostname and not has_more)


def provider() -> tuple[str, str, str]:
    """The issuer, the client's id and its secret. All are empty without single sign-on."""
    names = ("HITL_OIDC_ISSUER", "HITL_OIDC_CLIENT_ID", "HITL_OIDC_CLIENT_SECRET")
    issuer, client_id, secret = map(text, names)
    if 0 < len(missing := [name for name in names if not text(name)]) < len(names):
        raise ImproperlyConfigured(
            f"{missing[0]} is not set. Set all of {', '.join(names)}, or none."
        )
    issuer = issuer.removesuffix("/.well-known/openid-configuration").rstrip("/")
    with _readable_url("HITL_OIDC_ISSUER"):
        url = urlsplit(issuer)
    is_local = url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1")
    if issuer and not (is_local or (url.scheme == "https" and url.hostname)):
        raise ImproperlyConfigured(
            f"HITL_OIDC_ISSUER is {issuer!r}. Write it like https://example.okta.com."
        )
    return issuer, client_id, secret


def data_dir(*, create: bool) -> Path:
    folder = Path(text("HITL_DATA_DIR") or ".hitl").expanduser().resolve()
    if create:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise ImproperlyConfigured(
                f"HITL_DATA_DIR: cannot use {folder} as a folder. {error.strerror}."
            ) from None
    return folder


def secret_key(generate_in: Path | None) -> str:
    if key := text("HITL_SECRET_KEY"):
        return key
    if generate_in is None:
        raise ImproperlyConfigured(
            "HITL_SECRET_KEY is required in production mode. Set it to a long random string, "
            "the same in every process."
        )
    file = generate_in / "secret_key"
    try:
        with FileLock(generate_in / "locks" / "secret_key.lock"):
            file.touch(mode=0o600)
            if not file.read_text():
                file.write_text(secrets.token_urlsafe(50))
            return file.read_text()
    except OSError as error:
        raise ImproperlyConfigured(
            f"HITL_DATA_DIR: cannot write in {generate_in}. {error.strerror}."
        ) from None


def encryption_keys(file: Path | None) -> list[bytes]:
    """Empty if there is a `file` to keep a generated key in, and none has been generated yet."""
    name, written = "HITL_ENCRYPTION_KEY", text("HITL_ENCRYPTION_KEY")
    if not written and file is None:
        raise ImproperlyConfigured(
            f"{name} is required in production mode, the same in every process. For a new site or "
            "an upgrade from 0.1, make one with `openssl rand -hex 32`, and keep it safe."
        )
    if not written and file and file.exists():
        name, written = str(file), file.read_text(encoding="utf-8-sig", errors="replace")
    keys = [key.strip() for key in written.split(",") if key.strip()]
    if (written and not keys) or not all(re.fullmatch("[0-9a-fA-F]{64}", key) for key in keys):
        raise ImproperlyConfigured(
            f"{name} must be 64 hexadecimal digits, as `openssl rand -hex 32` prints. "
            "Separate several keys with commas."
        )
    return [bytes.fromhex(key) for key in keys]


def manifest() -> Path | None:
    if named := path("HITL_AGENTS"):
        return named / "langgraph.json" if named.is_dir() else named
    default = Path("langgraph.json").resolve()
    return default if default.is_file() else None


def mail_settings() -> dict[str, Any]:
    if not text("HITL_EMAIL_URL"):
        # Django's own default is a mail server on this machine.
        return {"EMAIL_BACKEND": "django.core.mail.backends.dummy.EmailBackend", "EMAIL_HOST": ""}
    return _server() | {"DEFAULT_FROM_EMAIL": _sender()}


def _server() -> dict[str, Any]:
    with suppress(ValueError):
        url = urlsplit(text("HITL_EMAIL_URL"))
        has_more = url.path.strip("/") or url.query or url.fragment
        if url.scheme in _PORTS and url.hostname and not has_more:
            return {
                "EMAIL_HOST": url.hostname,
                "EMAIL_PORT": url.port or _PORTS[url.scheme],
                "EMAIL_HOST_USER": unquote(url.username or ""),
                "EMAIL_HOST_PASSWORD": unquote(url.password or ""),
                "EMAIL_USE_TLS": url.scheme == "smtp+tls",
                "EMAIL_USE_SSL": url.scheme == "smtp+ssl",
            }
    raise ImproperlyConfigured(
        "HITL_EMAIL_URL must look like smtp+tls://name:password@mail.example.com:587. The scheme "
        "is smtp, smtp+tls or smtp+ssl. Percent-encode any / ? # or % in the password."
    )


def _sender() -> str:
    sender = text("HITL_EMAIL_FROM")
    if not (sender.isprintable() and re.fullmatch(r"[^@\s]+@[^@\s]+", parseaddr(sender)[1])):
        raise ImproperlyConfigured(
            "HITL_EMAIL_URL is set, so HITL_EMAIL_FROM must be the address that mail comes from, "
            "such as reviews@example.com."
        )
    return sender
