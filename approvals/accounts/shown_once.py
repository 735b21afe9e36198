"""Carry a new secret across a redirect, so that reloading its page cannot make another.

It is split into two random-looking halves. One goes in the address, and the other waits in the
session until it is read. Neither says anything of the secret alone.
"""

import secrets
from hashlib import sha256

from django.http import HttpRequest, HttpResponseRedirect

PARAMETER = "shown"


def redirect_to_show(request: HttpRequest, address: str, secret: str) -> HttpResponseRedirect:
    half = secrets.token_bytes(len(secret.encode()))
    request.session[_key(half.hex())] = _xor(half, secret.encode()).hex()
    return HttpResponseRedirect(f"{address}?{PARAMETER}={half.hex()}")


def take(request: HttpRequest) -> str | None:
    """None once it has been shown."""
    half = request.GET.get(PARAMETER, "")
    if other := request.session.pop(_key(half), None):
        return _xor(bytes.fromhex(half), bytes.fromhex(other)).decode()
    return None


def _key(half: str) -> str:
    return f"shown once {sha256(half.encode()).hexdigest()}"


def _xor(one: bytes, other: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(one, other, strict=True))
