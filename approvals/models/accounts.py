from typing import Any, ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import Group
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models, transaction
from django.db.models import F
from django.db.models.functions import Lower
from django.utils import timezone
from django.utils.functional import cached_property

from approvals.models.fields import EncryptedTextField, ExactJSONField
from approvals.models.states import one_of

# `hitl run` acts as the operating-system user, under an account that nobody can log in to.
TERMINAL_SUFFIX = "@terminal"


class Role(models.TextChoices):
    AGENT = "agent", "Agent: an application that starts and reads its own runs"
    AUDITOR = "auditor", "Auditor: reads reviews, runs and the audit log, and changes nothing"
    REVIEWER = "reviewer", "Reviewer: also decides, and starts runs"
    ADMIN = "admin", "Admin: also changes the policy and users"


PEOPLE = (Role.AUDITOR, Role.REVIEWER, Role.ADMIN)  # each may do more than the one before
DECIDERS = (Role.REVIEWER, Role.ADMIN)


class Deactivator(models.TextChoices):
    """Each reactivates only those whom it has deactivated."""

    MAPPING = "mapping", "At their last login, none of their groups at the provider gave a role"
    SCIM = "scim", "The identity provider has deactivated them"


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(username__iexact=(username or "").strip())

    def people(self) -> models.QuerySet["User"]:
        return self.exclude(username__endswith=TERMINAL_SUFFIX).filter(role__in=PEOPLE)

    def deciders(self) -> models.QuerySet["User"]:
        return self.people().filter(is_active=True, role__in=DECIDERS)

    def create_superuser(self, username: str, password: str | None = None) -> "User":
        user = self.model(username=username, role=Role.ADMIN)
        user.set_password(password)
        user.save()
        return user


class User(AbstractBaseUser):
    """The role says what a user may do, and the groups with whose work."""

    username = models.CharField(
        max_length=150,
        unique=True,
        validators=[UnicodeUsernameValidator()],
        error_messages={"unique": "There is already a user with this name."},
    )
    email = models.EmailField(blank=True)
    email_is_verified = models.BooleanField(
        "the address is verified",
        default=False,
        help_text="Single sign-on then joins this account to whoever has that address at the "
        "provider. People type their own addresses here, so check it first.",
    )
    # Still theirs as a requester, or changing address would let people approve their own runs.
    former_emails = ExactJSONField(default=list, blank=True, editable=False)
    role = models.CharField(max_length=10, choices=Role, default=Role.REVIEWER)
    groups = models.ManyToManyField(
        Group,
        blank=True,
        related_name="members",
        help_text="They see their teams' agents, and rules route reviews to them.",
    )
    is_active = models.BooleanField(
        "active",
        default=True,
        help_text="Users are never deleted. Clear this to end their logins and tokens.",
    )
    deactivated_by = models.CharField(
        max_length=10, choices=Deactivator, blank=True, editable=False
    )
    # Raising it ends all the user's sessions, and their reset and recovery links.
    logins_ended = models.PositiveIntegerField(default=0, editable=False)
    second_factor_since = models.DateTimeField(null=True, editable=False)
    back_on = models.DateField(
        "away, and back on",
        null=True,
        blank=True,
        help_text="Until that day, in UTC, they get no mail and no review is passed to them.",
    )

    objects: ClassVar[UserManager] = UserManager()

    visibility: Any = None  # see `core.visibility`

    USERNAME_FIELD = "username"
    EMAIL_FIELD = "email"

    class Meta:
        ordering = ["username"]
        constraints = [
            one_of("role", Role, "user"),
            models.UniqueConstraint(
                Lower("username"),
                name="user_name_is_unique_in_any_case",
                violation_error_message="There is already a user with this name.",
            ),
        ]

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Here and not in a service, so that no way of changing a user gets round it."""
        fields = kwargs.get("update_fields")
        saved = {"email", "is_active"}.intersection(fields or ("email", "is_active"))
        if self.pk is None or not saved:
            return super().save(*args, **kwargs)
        with transaction.atomic():
            if stored := User.objects.select_for_update(no_key=True).filter(pk=self.pk).first():
                self._remember(stored, saved)
            if fields:
                kwargs["update_fields"] = [*fields, "former_emails", "logins_ended"]
            return super().save(*args, **kwargs)

    def _remember(self, stored: "User", saved: set[str]) -> None:
        self.former_emails, self.logins_ended = stored.former_emails, stored.logins_ended
        if "email" in saved:
            self.former_emails = sorted({*stored.former_emails, stored.email} - {"", self.email})
        if "is_active" in saved and self.is_active != stored.is_active:
            # On reactivation too, for whatever was made or left while the account was off.
            self.tokens.filter(revoked_at=None).update(revoked_at=timezone.now())
            if slack := getattr(stored, "slack", None):
                slack.delete()
            self.logins_ended = max(1, stored.logins_ended + stored.is_active)

    def end_logins(self) -> None:
        User.objects.filter(pk=self.pk).update(logins_ended=F("logins_ended") + 1)
        self.refresh_from_db(fields=["logins_ended"])

    def get_session_auth_hash(self) -> str:
        """A login ends when this changes."""
        by_password = super().get_session_auth_hash()
        return f"{by_password}:{self.logins_ended}" if self.logins_ended else by_password

    @property
    def can_read(self) -> bool:
        """More than their own runs."""
        return self.is_active and self.role in PEOPLE

    @property
    def can_review(self) -> bool:
        return self.is_active and self.role in DECIDERS

    @property
    def is_auditor(self) -> bool:
        return self.role == Role.AUDITOR

    @property
    def is_away(self) -> bool:
        return self.back_on is not None and timezone.now().date() < self.back_on

    @property
    def is_terminal(self) -> bool:
        return self.username.endswith(TERMINAL_SUFFIX)

    @property
    def person(self) -> str:
        """The same for someone's login and their terminal, if both go by one name."""
        return self.username.removesuffix(TERMINAL_SUFFIX).casefold()

    @property
    def is_staff(self) -> bool:
        return self.is_active and self.role == Role.ADMIN

    @cached_property
    def memberships(self) -> frozenset[Group]:
        return frozenset(self.groups.all())

    def has_perm(self, perm: str, obj: Any = None) -> bool:
        return self.is_staff

    def has_module_perms(self, app_label: str) -> bool:
        return self.is_staff


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.PROTECT, related_name="tokens")
    prefix = models.CharField(max_length=16, help_text="The token's first characters.")
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name = "API token"

    def __str__(self) -> str:
        return f"{self.prefix}…"


class IdempotentRequest(models.Model):
    """Remembers what a request with an Idempotency-Key made."""

    user = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    key = models.CharField(max_length=255)
    digest = EncryptedTextField()  # a short secret in the request could be guessed from it
    result_id = models.UUIDField(help_text="The run, action or review that it returned.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint("user", "key", name="one_request_per_key")]

    def __str__(self) -> str:
        return self.key
