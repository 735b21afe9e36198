"""Who a member of the workspace is here.

The code is shown here and typed in Slack. The other way round, a link that someone was talked
into opening would let its sender decide as them.
"""

from datetime import timedelta
from hashlib import sha256

from django.core.cache import cache
from django.db import transaction
from django.db.models import Q
from django.urls import reverse
from django.utils.crypto import get_random_string

from approvals import audit
from approvals.core.errors import Forbidden
from approvals.core.locks import lock_name
from approvals.integrations.links import link
from approvals.models import SignInSettings, SlackIdentity, User
from approvals.models.signing_in import lacks_second_factor

CODE_LASTS = timedelta(minutes=10)
_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # none that looks like another


def new_code(user: User) -> str:
    code = get_random_string(12, _LETTERS)
    cache.set(_key(code), (user.pk, user.get_session_auth_hash()), CODE_LASTS.total_seconds())
    return code


@transaction.atomic
def link_member(code: str, member_id: str, name: str) -> User:
    lock_name("slack identities")
    pk, login = cache.get(_key(code), (None, None))
    user = User.objects.deciders().filter(pk=pk).first()
    if user is None or user.get_session_auth_hash() != login:
        raise Forbidden(f"That code is wrong, used or too old. Get another at {account_page()}")
    cache.delete(_key(code))
    for earlier in SlackIdentity.objects.filter(Q(user=user) | Q(member_id=member_id)):
        unlink(earlier.user, user)
    SlackIdentity.objects.create(user=user, member_id=member_id, name=name)
    audit.record("user.slack_linked", actor=user, user=user.username, member=member_id)
    return user


@transaction.atomic
def unlink(user: User, actor: audit.Actor) -> None:
    if SlackIdentity.objects.filter(user=user).delete()[0]:
        audit.record("user.slack_unlinked", actor=actor, user=user.username)


def user_for(member_id: str) -> User:
    linked = SlackIdentity.objects.filter(member_id=member_id, user__is_active=True)
    if (identity := linked.select_related("user").first()) is None:
        raise Forbidden(f"Your Slack account is not linked yet. Link it at {account_page()}")
    roles = SignInSettings.current().second_factor_roles
    if lacks_second_factor(identity.user, identity.linked_at, roles):
        raise Forbidden(
            f"Your role needs a second factor. Set one up, then link again at {account_page()}"
        )
    return identity.user


def _key(code: str) -> str:
    return f"slack:code:{sha256(code.strip('`').upper().encode()).hexdigest()}"


def account_page() -> str:
    return link(reverse("account"))
