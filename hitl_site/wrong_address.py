from django.http import HttpRequest, HttpResponseBase
from django.utils.deprecation import MiddlewareMixin

from approvals.api.errors import reply_to
from approvals.core.errors import NotFound

_ADVICE = (
    "LangGraph's clients take this site's address followed by /langgraph as their URL. "
    "`hitl serve` has that route, and a plain WSGI server does not."
)


class WrongAddressMiddleware(MiddlewareMixin):
    """LangGraph's SDK takes a redirect, as to the login page, for an empty success."""

    def process_response(self, request: HttpRequest, reply: HttpResponseBase) -> HttpResponseBase:
        is_turned_away = reply.status_code in (301, 302, 403, 404, 405)
        if is_turned_away and _is_for_langgraph(request):
            return reply_to(NotFound(_ADVICE))
        return reply


def _is_for_langgraph(request: HttpRequest) -> bool:
    if f"{request.path}/".startswith("/langgraph/"):
        return True
    headers = request.headers
    # A proxy may add a key of its own to the requests for pages and for the API.
    is_ours = "Authorization" in headers or "HX-Request" in headers
    is_ours |= "text/html" in headers.get("Accept", "")
    is_its_client = headers.get("User-Agent", "").startswith("langgraph-sdk")
    return is_its_client or ("X-Api-Key" in headers and not is_ours)
