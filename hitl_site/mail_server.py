"""Django's mail settings, from HITL_EMAIL_URL and HITL_EMAIL_FROM."""

import re
from contextlib import suppress
from email.utils import parseaddr
from typing import Any
from urllib.parse import unquote, urlsplit

from django.core.exceptions import ImproperlyConfigured

from hitl_site.environment import text

_PORTS = {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465}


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
