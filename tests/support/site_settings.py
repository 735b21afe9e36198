"""For a site that a test starts: the product's settings, with less waiting."""

import os

from hitl_site.settings import *  # noqa: F403

HITL_MISSED_BEATS, HITL_LONGEST_STALL = 4, 8
HITL_MCP_HOLD_SECONDS, HITL_MCP_ANSWER_SECONDS, HITL_MCP_TOOL_SECONDS = (
    int(seconds) for seconds in os.environ.get("TEST_MCP_SECONDS", "40 15 600").split()
)
HITL_ATTACHED_LOOK_SECONDS, HITL_ATTACHED_ANSWER_SECONDS, HITL_ATTACHED_RETRY_SECONDS = 0.2, 3, 1
HITL_SLACK_API = os.environ.get("TEST_SLACK_API", "http://127.0.0.1:9/")
PASSWORD_HASHERS = [
    f"django.contrib.auth.hashers.{name}PasswordHasher" for name in ("MD5", "PBKDF2")
]
