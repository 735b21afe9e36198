"""Read and check the environment variables that settings are made from."""

import os
import secrets
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock


def text(name: str) -> str:
    return os.environ.get(name, "").strip()


def flag(name: str) -> bool:
    value = text(name).casefold()
    if value not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise ImproperlyConfigured(f"{name} is {text(name)!r}. Set it to 1 or 0.")
    return value in ("1", "true", "yes", "on")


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
    return dict(environ.Env.db_url_config(text("DATABASE_URL")))


def redis() -> str:
    if not text("REDIS_URL").startswith(("redis://", "rediss://", "redis+socket://")):
        raise ImproperlyConfigured("REDIS_URL must start with redis:// or rediss://.")
    return text("REDIS_URL")


def base_url() -> SplitResult:
    url = urlsplit(text("HITL_BASE_URL").rstrip("/"))
    if url.geturl() and not (url.scheme in ("http", "https") and url.hostname and not url.path):
        raise ImproperlyConfigured(
            f"HITL_BASE_URL is {text('HITL_BASE_URL')!r}. "
            "Write it like https://review.example.com, with no path."
        )
    return url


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
    with FileLock(generate_in / "locks" / "secret_key.lock"):
        file.touch(mode=0o600)
        if not file.read_text():
            file.write_text(secrets.token_urlsafe(50))
        return file.read_text()


def manifest() -> Path | None:
    if named := text("HITL_AGENTS"):
        path = Path(named).expanduser().resolve()
        return path / "langgraph.json" if path.is_dir() else path
    default = Path("langgraph.json").resolve()
    return default if default.is_file() else None
