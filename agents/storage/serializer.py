"""Turn checkpoints and the store's values into encrypted bytes, and back."""

from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint.serde.base import CipherProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from agents.loading.run_options import is_reserved
from approvals import encryption

CIPHER = "hitl"  # LangGraph adds it to a value's type, as in `msgpack+hitl`


@dataclass(frozen=True)
class Blob:
    """Makes the Postgres saver hand a plain value to the serializer."""

    value: Any


def is_inline(value: Any) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def is_kept_in_clear(key: str) -> bool:
    """Of a checkpoint's metadata: the ids that LangGraph and this site find it by."""
    return is_reserved(key) and not key.startswith("langgraph_auth")


def serializer_for(checkpointer: Any = None) -> EncryptedSerializer:
    """If a graph's own checkpointer encrypts, its cipher stays in use, inside the site's."""
    own = getattr(checkpointer, "serde", None)
    return EncryptedSerializer(
        _Cipher(own.cipher if isinstance(own, EncryptedSerializer) else None), _Plain()
    )


class _Plain(JsonPlusSerializer):
    def __init__(self) -> None:
        # Strict: a checkpoint can construct only the types that its graph declares.
        super().__init__(allowed_msgpack_modules=None)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return super().dumps_typed(obj.value if isinstance(obj, Blob) else obj)


@dataclass(frozen=True)
class _Cipher(CipherProtocol):
    own: CipherProtocol | None

    def encrypt(self, plaintext: bytes) -> tuple[str, bytes]:
        name, data = self.own.encrypt(plaintext) if self.own else ("", plaintext)
        return f"{name}+{CIPHER}".removeprefix("+"), encryption.encrypt(bytes(data))

    def decrypt(self, ciphername: str, ciphertext: bytes) -> bytes:
        name, data = ciphername.rpartition("+")[0], encryption.decrypt(bytes(ciphertext))
        if name and self.own is None:
            raise ValueError(
                f"The run was stored with the graph's own cipher, {name}. Put it back."
            )
        return self.own.decrypt(name, data) if name and self.own else data
