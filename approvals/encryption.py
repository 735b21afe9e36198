"""Encrypt with the first key of HITL_ENCRYPTION_KEY, and decrypt with whichever was used.

A ciphertext is the key's id, a nonce, and the data under AES-256-GCM.
"""

import base64
import hashlib
import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

_ID_BYTES, _NONCE_BYTES = 4, 12


class MissingKey(ImproperlyConfigured):
    def __init__(self) -> None:
        file = settings.HITL_KEY_FILE
        if settings.HITL_ENCRYPTION_KEYS:
            cause = "The data was encrypted with another key than the one given."
        else:
            cause = f"The data is encrypted, and its key is not in {file}."
        advice = "Set HITL_ENCRYPTION_KEY to the data's key. To change keys, give both: NEW,OLD."
        if file and settings.HITL_ENCRYPTION_KEYS:
            advice += f" A generated key is kept in {file}."
        super().__init__(f"{cause} {advice} Nothing was changed.")


def key_ids() -> list[str]:
    return [_id_of(key).hex() for key in settings.HITL_ENCRYPTION_KEYS]


def encrypt(data: bytes) -> bytes:
    if not settings.HITL_ENCRYPTION_KEYS:
        raise MissingKey
    key, nonce = settings.HITL_ENCRYPTION_KEYS[0], os.urandom(_NONCE_BYTES)
    return _id_of(key) + nonce + AESGCM(key).encrypt(nonce, data, None)


def decrypt(stored: bytes) -> bytes:
    start = _ID_BYTES + _NONCE_BYTES
    for key in settings.HITL_ENCRYPTION_KEYS:
        if stored.startswith(_id_of(key)):
            return AESGCM(key).decrypt(stored[_ID_BYTES:start], stored[start:], None)
    raise MissingKey


def is_current(stored: bytes) -> bool:
    return stored.startswith(_id_of(settings.HITL_ENCRYPTION_KEYS[0]))


def encrypt_text(text: str) -> str:
    return base64.b64encode(encrypt(text.encode())).decode()


def decrypt_text(stored: str) -> str:
    return decrypt(base64.b64decode(stored)).decode()


def _id_of(key: bytes) -> bytes:
    return hashlib.sha256(b"hitl key id" + key).digest()[:_ID_BYTES]
