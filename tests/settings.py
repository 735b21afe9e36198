"""The product's settings, on a data folder of their own and untouched by the shell's variables."""

import atexit
import os
import shutil
import tempfile

for name in list(os.environ):
    if name.startswith("HITL_") or name in ("DATABASE_URL", "REDIS_URL"):
        del os.environ[name]
os.environ |= {"HITL_DATA_DIR": tempfile.mkdtemp(prefix="hitl-test-"), "HITL_EXAMPLES": "1"}
atexit.register(shutil.rmtree, os.environ["HITL_DATA_DIR"], ignore_errors=True)

from hitl_site.settings import *  # noqa: E402, F403
from hitl_site.settings import DATABASES, HITL_DATA_DIR  # noqa: E402

# The examples' tables exist, and a test turns the agents and their policy on when it wants them.
HITL_EXAMPLES = False
HITL_STARTING_POLICY = None
HITL_AGENTS = None
HITL_SLACK_API = "http://127.0.0.1:9/"  # a test that wants Slack starts a stand-in
WHITENOISE_AUTOREFRESH = True  # or each test client would first list every static file
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

if os.environ.get("TEST_DATABASE") == "postgres":
    # conftest.py starts the server and fills in its address.
    DATABASES["default"] |= {
        "ENGINE": "hitl_site.backends.postgres",
        "NAME": "postgres",
        "USER": "postgres",
        "OPTIONS": {},
    }
else:
    # A file, since threads must see each other's commits.
    DATABASES["default"]["TEST"] = {"NAME": str(HITL_DATA_DIR / "test.sqlite3")}
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
