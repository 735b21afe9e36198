"""Django's PostgreSQL backend, deaf to variables that were set after the process started.

libpq reads PGSSLMODE and the like at each connection, and an agent's .env file may set them for the
agent's own database. So each is passed on as it was at the start.
"""

import os
from typing import Any

from django.db.backends.postgresql import base
from psycopg.pq import Conninfo

from hitl_site.environment import AT_START

# Empty text means "not set" to libpq, except for these.
_UNSET = {"sslcertmode": "allow", "min_protocol_version": "3.0", "max_protocol_version": "3.0"}
_OPTIONS_AT_START = {
    option.envvar.decode(): (option.keyword.decode(), (option.val or b"").decode())
    for option in Conninfo.get_defaults()
    if option.envvar and option.keyword != b"service"
}


class DatabaseWrapper(base.DatabaseWrapper):
    def get_connection_params(self) -> dict[str, Any]:
        changed = {name for name, value in os.environ.copy().items() if AT_START.get(name) != value}
        as_before = {
            keyword: value or _UNSET.get(keyword, "")
            for name, (keyword, value) in _OPTIONS_AT_START.items()
            if changed & {name, "PGSERVICE"}  # a service's file can set any of them
        }
        return as_before | super().get_connection_params()
