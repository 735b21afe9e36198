"""Signed POSTs, as the Standard Webhooks specification has them."""

import base64
import json
import secrets
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

import requests
from django.utils import timezone
from standardwebhooks import Webhook

from approvals.integrations import transport as base
from approvals.integrations.transport import BadAddress, Undelivered, failure_in, logs_withheld


def new_signing_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def service_of(url: str) -> str:
    """The host, which is all of a URL that is safe to show."""
    try:
        requests.Request("POST", url).prepare()
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and len(url.split()) == 1:
            return parts.hostname[:255]
    except ValueError:
        pass
    raise BadAddress("Write it like https://example.com/hooks/reviews, with no spaces.")


def send(url: str, signed_by: Iterable[str], message_id: str, payload: dict[str, Any]) -> None:
    body, now = json.dumps(payload), timezone.now()
    signatures = (Webhook(secret).sign(message_id, now, body) for secret in signed_by)
    headers = {
        "content-type": "application/json",
        "user-agent": "HITL-Review",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(signatures),
    }
    timeout = base.TIMEOUT_SECONDS
    try:
        # Streamed, so that the reply's body is never read, however long it is.
        with (
            logs_withheld(),
            requests.post(
                url, body, headers=headers, timeout=timeout, allow_redirects=False, stream=True
            ) as reply,
        ):
            failure = failure_in(reply)
    except requests.Timeout:
        raise Undelivered(f"It did not answer within {timeout} seconds.") from None
    except requests.exceptions.SSLError:
        raise Undelivered("No secure connection could be made. Check its certificate.") from None
    except requests.RequestException:
        raise Undelivered("It could not be reached, or it closed the connection.") from None
    if failure:
        raise failure
