"""What load balancers and Prometheus ask for."""

from collections.abc import Callable

from django.db import Error, connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.cache import add_never_cache_headers

from approvals.core.outages import NO_ANSWER, outage_behind, present_outage
from hitl_site.database import has_migrations_to_apply
from hitl_site.metrics import metrics

Handler = Callable[[HttpRequest], HttpResponse]
PROBES = ("/healthz", "/readyz", "/metrics")


class HealthMiddleware:
    """Middleware, because they ask over plain HTTP, under a host name that is not allowed.

    Redis and the workers are left out of both probes: decisions are accepted without them.
    """

    def __init__(self, get_response: Handler) -> None:
        self.get_response = get_response
        self.routes = dict(zip(PROBES, (self.health, self.readiness, metrics), strict=True))
        self.is_migrated = False

    def __call__(self, request: HttpRequest) -> HttpResponse:
        route = self.routes.get(request.path.removesuffix("/"))
        if route is None:
            return self.get_response(request)
        try:
            response = route(request)
        except Error as error:
            response = JsonResponse({"status": outage_behind(error) or NO_ANSWER}, status=503)
        add_never_cache_headers(response)
        return response

    def health(self, request: HttpRequest) -> HttpResponse:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
        return JsonResponse({"status": "ok"})

    def readiness(self, request: HttpRequest) -> HttpResponse:
        self.is_migrated = self.is_migrated or not has_migrations_to_apply()
        if not self.is_migrated:
            return JsonResponse({"status": "the database needs `hitl migrate`"}, status=503)
        outage = present_outage()
        return JsonResponse({"status": outage or "ok"}, status=503 if outage else 200)
