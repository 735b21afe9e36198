from django.contrib import admin
from django.urls import include, path

from hitl_site.api import api_urls, no_gateway

urlpatterns = [
    path("", include("approvals.views.urls")),
    path("", include("agents.web.urls")),
    path("api/v1/", include(api_urls())),
    path("scim/v2/", include("approvals.api.scim")),
    path("mcp/<path:name>", no_gateway),
    path("mcp", no_gateway),
    path("admin/", admin.site.urls),
]

handler400 = "approvals.views.errors.bad_request"
handler404 = "approvals.views.errors.not_found"
handler500 = "hitl_site.server_errors.server_error"
