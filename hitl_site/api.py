from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import URLPattern, path, re_path
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI

import agents.web.api
from approvals.api import actions, assess, errors, reviews, runs
from approvals.api.access import BearerToken, login_or_token_required
from approvals.api.bodies import StrictParser
from approvals.api.reference import Reference
from approvals.core.errors import NotFound

api = NinjaAPI(
    title="HITL Review",
    version="1",
    urls_namespace="api",
    auth=BearerToken(),
    parser=StrictParser(),
    docs=Reference(),
    docs_decorator=login_or_token_required,
)
for router in (agents.web.api.router, runs.router, reviews.router, actions.router, assess.router):
    api.add_router("", router)
for kind, handler in errors.HANDLERS.items():
    api.add_exception_handler(kind, handler)


@csrf_exempt
def no_such_route(request: HttpRequest) -> HttpResponse:
    return errors.reply_to(NotFound("There is no such route. The routes are at /api/v1/docs."))


@csrf_exempt
@login_not_required
def no_gateway(request: HttpRequest, name: str = "") -> HttpResponse:
    """Where there is a gateway, `hitl_site.asgi` never sends its requests to Django."""
    advice = "The MCP gateway is at /mcp/NAME, under `hitl serve` with HITL_MCP_SERVERS set."
    error = {"code": -32600, "message": advice}
    return JsonResponse({"jsonrpc": "2.0", "id": None, "error": error}, status=404)


def api_urls() -> tuple[list[URLPattern], str]:
    """Open to the login middleware, because each route checks a token itself."""
    patterns = [p for p in api.urls[0] if isinstance(p, URLPattern) and p.name != "api-root"]
    patterns += [path("", no_such_route, name="api-root"), re_path("", no_such_route)]
    for pattern in patterns:
        pattern.callback = login_not_required(errors.errors_as_json(pattern.callback))
    return patterns, "api"
