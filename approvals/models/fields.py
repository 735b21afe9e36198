import json
from typing import TYPE_CHECKING, Any

from django.db import models

from approvals.encryption import decrypt, decrypt_text, encrypt, encrypt_text
from approvals.values.text import storable

if TYPE_CHECKING:
    _Field = models.Field[Any, Any]
    _TextField = models.TextField[str, str]
    _BinaryField = models.BinaryField[Any, Any]
else:
    _Field, _TextField, _BinaryField = models.Field, models.TextField, models.BinaryField


class ExactJSONField(_Field):
    """JSON kept as text, so that what comes out is what went in.

    PostgreSQL's jsonb reorders keys, rewrites numbers and refuses NUL and lone surrogates.
    """

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else json.dumps(value, allow_nan=False, separators=(",", ":"))

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else json.loads(value)

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj)


SecretsField = ExactJSONField  # the first migration names it, and a released one is never edited


class Encrypted:
    """For a field that is stored encrypted, and so cannot be searched. Empty values stay empty."""

    def get_prep_value(self, value: Any) -> Any:
        plain = super().get_prep_value(value)  # type: ignore[misc]
        return plain and (encrypt_text(plain) if isinstance(plain, str) else encrypt(plain))

    def from_db_value(self, value: Any, *_: Any) -> Any:
        return value and (decrypt_text(value) if isinstance(value, str) else decrypt(bytes(value)))


class EncryptedTextField(Encrypted, _TextField):
    pass


class EncryptedBinaryField(Encrypted, _BinaryField):
    pass


class EncryptedJSONField(Encrypted, ExactJSONField):
    def from_db_value(self, value: Any, *_: Any) -> Any:
        return ExactJSONField.from_db_value(self, super().from_db_value(value))


class AnyTextField(_TextField):
    """Text from an agent or a person, who may send characters that the database refuses."""

    def get_prep_value(self, value: Any) -> Any:
        return storable(value) if isinstance(value, str) else super().get_prep_value(value)
