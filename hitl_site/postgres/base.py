"""Django's PostgreSQL backend, deaf to variables that were set after the process started.

libpq reads PGSSLMODE and the like at each connection, and an agent's .env file may set them for the
agent's own database.
"""

import os
from typing import Any

from django.db.backends.postgresql import base
from psycopg.pq import Conninfo

from hitl_site.environment import AT_START

_DEFAULTS_AT_START = Conninfo.get_defaults()


class DatabaseWrapper(base.DatabaseWrapper):
    def get_connection_params(self) -> dict[str, Any]:
        changed = {name for name, value in os.environ.copy().items() if AT_START.get(name) != value}
        as_before = {
            option.keyword.decode(): (option.val or b"").decode()
            for option in _DEFAULTS_AT_START
            if option.envvar and option.envvar.decode() in changed and option.keyword != b"service"
        }
        return as_before | super().get_connection_params()
