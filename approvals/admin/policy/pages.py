from typing import Any

from django.contrib.admin import AdminSite
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse


def render(
    site: AdminSite, request: HttpRequest, template: str, title: str, **context: Any
) -> HttpResponse:
    context = site.each_context(request) | {"title": title, "subtitle": None} | context
    return TemplateResponse(request, f"admin/policy/{template}.html", context)
