import json
from typing import TYPE_CHECKING, Any

from django.db import models

from approvals.values.masking import Secrets
from approvals.values.text import storable

if TYPE_CHECKING:
    _Field = models.Field[Any, Any]
    _TextField = models.TextField[str, str]
else:
    _Field, _TextField = models.Field, models.TextField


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


class SecretsField(ExactJSONField):
    """The names and values that must be masked wherever the row's content is shown."""

    def to_python(self, value: Any) -> Secrets:
        return value if isinstance(value, Secrets) else Secrets.from_json(value)

    def get_prep_value(self, value: Any) -> str | None:
        return super().get_prep_value(self.to_python(value).to_json())

    def from_db_value(self, value: str | None, *_: Any) -> Secrets | None:
        return None if value is None else Secrets.from_json(json.loads(value))

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj).to_json()


class AnyTextField(_TextField):
    """Text from an agent or a person, who may send characters that the database refuses."""

    def get_prep_value(self, value: Any) -> Any:
        return storable(value) if isinstance(value, str) else super().get_prep_value(value)
