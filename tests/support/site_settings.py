"""For a site that a test starts: the product's settings, with less waiting."""

from hitl_site.settings import *  # noqa: F403

HITL_MISSED_BEATS, HITL_LONGEST_STALL = 4, 8
PASSWORD_HASHERS = [
    f"django.contrib.auth.hashers.{name}PasswordHasher" for name in ("MD5", "PBKDF2")
]
