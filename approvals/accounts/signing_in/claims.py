"""What a provider says of a person, in the forms that Okta, Entra, Google and Keycloak use."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from approvals.core.errors import Forbidden
from approvals.policy.vocabulary import fold
from approvals.values.text import storable

LONGEST_SUBJECT = 191  # as allauth stores it


def provider_id() -> str:
    """Two issuers may give two people the same subject, so identities are kept by issuer."""
    return sha256(settings.HITL_OIDC_ISSUER.encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Claims:
    subject: str
    object_id: str  # Entra's, by which its SCIM can name a person
    name: str
    address: str
    address_is_verified: bool
    domain: str  # Google's
    groups: frozenset[str] | None  # None if there was no such claim

    @classmethod
    def read(cls, said: Mapping[str, Any], groups_claim: str) -> "Claims":
        if not 0 < len(said["sub"]) <= LONGEST_SUBJECT or not said["sub"].isprintable():
            raise Forbidden(f"The provider's subject must have 1 to {LONGEST_SUBJECT} characters.")
        if groups_claim in (said.get("_claim_names") or ()):
            raise Forbidden(
                "You are in too many groups for the provider to list. An admin can have it send "
                "only those that are assigned to this application."
            )
        groups = _at(said, groups_claim)
        listed = groups if isinstance(groups, list) else [groups]
        named = frozenset(filter(None, (fold(_text(group)) for group in listed)))
        address = _address(_text(said.get("email")))
        # Entra has its own claim for it.
        is_verified = said.get("email_verified", said.get("xms_edov")) in (True, "true")
        return cls(
            subject=said["sub"],
            object_id=_text(said.get("oid")),
            name=_text(said.get("preferred_username")),
            address=address,
            address_is_verified=bool(address) and is_verified,
            domain=fold(_text(said.get("hd"))),
            groups=None if groups is None else named,
        )

    @property
    def to_keep(self) -> dict[str, str]:
        """Every name by which SCIM may mean this person."""
        return {"sub": self.subject, "oid": self.object_id, "name": self.name, "mail": self.address}


def _at(said: Any, path: str) -> Any:
    """`realm_access.roles` is one claim inside another, unless a claim has that very name."""
    if path in said:
        return said[path]
    for name in path.split("."):
        said = said.get(name) if isinstance(said, dict) else None
    return said


def _text(value: Any) -> str:
    return storable(value.strip()) if isinstance(value, str) else ""


def _address(text: str) -> str:
    try:
        validate_email(text)
    except ValidationError:
        return ""
    return text if len(text) <= 254 else ""
