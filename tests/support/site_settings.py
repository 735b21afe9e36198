"""For a site that a test starts: the product's settings, with less waiting."""

from datetime import timedelta

from hitl_site.settings import *  # noqa: F403

HITL_RESEND_AFTER, HITL_FROZEN_AFTER = timedelta(seconds=1), timedelta(seconds=4)
PASSWORD_HASHERS = [
    f"django.contrib.auth.hashers.{name}PasswordHasher" for name in ("MD5", "PBKDF2")
]
