"""Read and check a request's headers, also on the routes that do not pass through Django."""

from collections.abc import Mapping

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from approvals.core.errors import Forbidden
from approvals.policy.vocabulary import fold

ON_BEHALF_OF = "hitl-on-behalf-of"


def check_address(headers: Mapping[str, str], *origins: str) -> None:
    """What Django's own middleware checks."""
    hosts = [headers.get("host", ""), *origins]
    if not all(validate_host(split_domain_port(h)[0], settings.ALLOWED_HOSTS) for h in hosts):
        raise Forbidden("The request's Host or Origin is not this site's. See HITL_BASE_URL.")
    if settings.SECURE_SSL_REDIRECT and fold(headers.get("x-forwarded-proto", "")) == "http":
        raise Forbidden(f"Use {settings.HITL_BASE_URL}, which is encrypted.")


def bearer_token(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def header_text(headers: Mapping[str, str], name: str) -> str:
    """Servers read a header as Latin-1, and a person's name comes as UTF-8."""
    return headers.get(name, "").encode("latin-1").decode(errors="replace").strip()
