"""How people sign in, and what the company's identity provider has said of them."""

import uuid
from collections.abc import Collection
from datetime import datetime

from django.contrib.auth.models import Group
from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower
from django.utils import timezone

from approvals.models.accounts import PEOPLE, Role, User
from approvals.models.fields import ExactJSONField


class SignInSettings(models.Model):
    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    passwords = models.BooleanField(default=True)
    second_factor_roles = ExactJSONField(default=list)
    groups_claim = models.CharField(max_length=200, default="groups")
    working_claim = models.CharField(
        max_length=200, blank=True, help_text="The last under which a login had groups."
    )
    scim_token_digest = models.CharField(max_length=64, blank=True)

    class Meta:
        verbose_name_plural = "sign-in settings"
        constraints = [models.CheckConstraint(condition=Q(id=1), name="only_one_way_to_sign_in")]

    def __str__(self) -> str:
        return "Sign-in settings"

    @classmethod
    def current(cls) -> "SignInSettings":
        return cls.objects.first() or cls()


def lacks_second_factor(user: User, made_at: datetime, roles: Collection[str] | None) -> bool:
    """For a token or a Slack link, which a password alone could have made until there was one.

    An account that cannot log in has no factor to give: only an admin makes its tokens.
    """
    if user.role not in (roles or ()) or not (user.last_login or user.has_usable_password()):
        return False
    return user.second_factor_since is None or made_at < user.second_factor_since


class ProviderGroup(models.Model):
    """What the members of one of the provider's groups are given here."""

    class Kind(models.TextChoices):
        GROUP = "group", "A group at the provider"
        ADDRESS = "address", "One person, by an address that the provider has verified"
        DOMAIN = "domain", "Everyone in a Google Workspace domain"

    kind = models.CharField(max_length=10, choices=Kind, default=Kind.GROUP)
    name = models.CharField(max_length=255)
    role = models.CharField(
        max_length=10, blank=True, choices=[(role.value, role.title()) for role in PEOPLE]
    )
    groups = models.ManyToManyField(Group, blank=True, related_name="provider_groups")

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                "kind",
                Lower("name"),
                name="one_mapping_per_provider_group",
                violation_error_message="This is already mapped.",
            ),
            models.CheckConstraint(
                condition=~Q(role=Role.AGENT), name="applications_do_not_sign_in"
            ),
        ]

    def __str__(self) -> str:
        return self.name


class DirectoryEntry(models.Model):
    """A person as SCIM has described them. It gives no access, and can only end it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user_name = models.CharField(max_length=255)
    external_id = models.CharField(max_length=255, blank=True)
    addresses = ExactJSONField(default=list)
    former_names = ExactJSONField(default=list)
    accounts = models.ManyToManyField(User, related_name="directory_entries")
    is_active = models.BooleanField(default=True)
    is_deleted = models.BooleanField(default=False, help_text="Kept, to go on refusing them.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "directory entries"
        ordering = ["created_at", "id"]
        constraints = [models.UniqueConstraint(Lower("user_name"), name="one_entry_per_user_name")]

    def __str__(self) -> str:
        return self.user_name


class CacheEntry(models.Model):
    """The table of Django's database cache, so that `hitl migrate` makes it.

    All processes must agree on which one-time codes and Slack requests have been used.
    """

    cache_key = models.CharField(max_length=255, primary_key=True)
    value = models.TextField()
    expires = models.DateTimeField(db_index=True)

    class Meta:
        db_table = "hitl_cache"

    def __str__(self) -> str:
        return self.cache_key
