"""What Django checks of a request's address, for the routes that do not pass through it."""

from collections.abc import Mapping

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from approvals.core.errors import Forbidden
from approvals.policy.vocabulary import fold


def check_address(headers: Mapping[str, str], *origins: str) -> None:
    hosts = [headers.get("host", ""), *origins]
    if not all(validate_host(split_domain_port(h)[0], settings.ALLOWED_HOSTS) for h in hosts):
        raise Forbidden("The request's Host or Origin is not this site's. See HITL_BASE_URL.")
    if settings.SECURE_SSL_REDIRECT and fold(headers.get("x-forwarded-proto", "")) == "http":
        raise Forbidden(f"Use {settings.HITL_BASE_URL}, which is encrypted.")
