import gc
import logging
import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from django.conf import settings
from django.core.handlers.wsgi import WSGIRequest, get_path_info
from django.core.wsgi import get_wsgi_application
from django.db import Error, connection

from approvals.core.errors import Unavailable
from approvals.core.outages import outage_behind
from approvals.encryption import MissingKey

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "hitl_site.settings")

logger = logging.getLogger(__name__)
_django = get_wsgi_application()
gc.freeze()  # what has been imported need never be searched for garbage
gc.set_threshold(10_000)

# These need Django to be set up.
from hitl_site.health import PROBES  # noqa: E402
from hitl_site.restores.guard import check_at_start  # noqa: E402
from hitl_site.server_errors import failure_reply  # noqa: E402


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    """Checks for a restore at the first request, since the database may be down on import."""
    path = get_path_info(environ)
    try:
        if path.removesuffix("/") not in PROBES and not path.startswith(settings.STATIC_URL):
            check_at_start()
    except (Error, MissingKey, OSError) as error:
        logger.error("The database cannot be used yet: %s", error)
        connection.close()
        failure = Unavailable(outage_behind(error) or "its log says why")
        reply = failure_reply(WSGIRequest(environ), failure)
        start_response("503 Service Unavailable", list(reply.items()))
        return [reply.content]
    return _django(environ, start_response)
