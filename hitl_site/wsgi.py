import logging
import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from django.core.handlers.wsgi import get_path_info
from django.core.wsgi import get_wsgi_application
from django.db import Error, connection

from approvals.encryption import MissingKey

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "hitl_site.settings")

logger = logging.getLogger(__name__)
_django = get_wsgi_application()

from hitl_site.health import PROBES  # noqa: E402 (these two need Django to be set up)
from hitl_site.restores.guard import check_at_start  # noqa: E402


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    """Checks for a restore at the first request, since the database may be down on import."""
    try:
        if get_path_info(environ).removesuffix("/") not in PROBES:
            check_at_start()
    except (Error, MissingKey) as error:
        logger.error("The database cannot be used yet: %s", error)
        connection.close()
        start_response("503 Service Unavailable", [("Content-Type", "text/plain")])
        return [b"The database cannot be used. The log says why. Nothing was done."]
    return _django(environ, start_response)
