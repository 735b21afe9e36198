"""The log of mail, channel messages and webhooks."""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path, reverse
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from approvals.admin.base import ReadOnlyPage, admin_of, preformatted, row_button
from approvals.core.errors import Conflict
from approvals.integrations import destinations
from approvals.models import ON_REQUEST, Delivery, DeliveryStatus, Destination, Medium, Topic
from approvals.values.text import counted


class DestinationFilter(admin.SimpleListFilter):
    title, parameter_name = "destination", "to"

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[str, str]]:
        shared = Destination.objects.filter(user=None)
        return [("mail", "Mail"), *((str(each.pk), _named(each)) for each in shared)]

    def queryset(self, request: Any, queryset: Any) -> Any:
        if self.value() == "mail":
            return queryset.filter(destination__user__isnull=False)
        if self.value() in dict(self.lookup_choices):
            return queryset.filter(destination=self.value())
        return queryset.none() if self.value() else queryset


class DeliveryAdmin(ReadOnlyPage):
    title = "Deliveries"
    ordering = ["-created_at"]
    list_display = ["what", "to", "result", "about", "created_at", "again"]
    list_filter = ["status", DestinationFilter]
    search_fields = ["destination__name"]
    search_help_text = "By person, channel or webhook."

    @property
    def introduction(self) -> str:  # type: ignore[override]
        off = "" if settings.HITL_MAIL else " Mail is off, because HITL_EMAIL_URL is not set."
        return f"Mail, channel messages and webhooks of the last 30 days.{off}"

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).select_related("destination", "event").defer("payload")

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        due = ["due_at"] if obj.due_at and not _waits_for_pause(obj) else []
        tried = ["attempted_at"] if obj.attempted_at else []
        webhook = ["webhook_id", "body"] if obj.payload else []
        return ["to", "about", "result", "created_at", *tried, *due, *webhook, "again"]

    def what(self, delivery: Delivery) -> str:
        return delivery.get_topic_display()

    def to(self, delivery: Delivery) -> str:
        return _named(delivery.destination)

    def about(self, delivery: Delivery) -> str:
        if (event := delivery.event) is None:
            return "-"
        page, pk = ("review", event.review_id) if event.review_id else ("run", event.run_id)
        url = reverse(page, args=[pk])
        return format_html('<a href="{}">{} {}</a>', url, page.title(), str(pk)[:8])

    def result(self, delivery: Delivery) -> str:
        status, tries = delivery.get_status_display(), counted(delivery.attempts, "attempt")
        if delivery.status == DeliveryStatus.SKIPPED:
            return status
        if _waits_for_switch(delivery):
            return (
                f"Waiting until {delivery.destination} is switched on. {delivery.problem}".strip()
            )
        if _waits_for_pause(delivery):
            return f"{pause_of(delivery.destination)} {delivery.problem}".strip()
        if not delivery.attempts:
            return "Waiting for a worker" if delivery.topic == Topic.TEST else status
        if delivery.problem:
            return f"{status} after {tries}. {delivery.problem}"
        return status if delivery.attempts == 1 else f"{status} after {tries}"

    def webhook_id(self, delivery: Delivery) -> str:
        return str(delivery.pk)

    def body(self, delivery: Delivery) -> str:
        return preformatted(delivery.payload)

    @admin.display(description="Redeliver")
    def again(self, delivery: Delivery) -> str:
        went_wrong = delivery.problem and delivery.status != DeliveryStatus.SKIPPED
        is_webhook = delivery.destination.medium == Medium.WEBHOOK  # a receiver may have lost it
        if _is_untried(delivery) or not (went_wrong or is_webhook):
            return "-"
        label = "Try now" if delivery.due_at else "Send again"
        return row_button(label, reverse("admin:redeliver", args=[delivery.pk]))

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        context["title"], context["subtitle"] = str(kw["obj"]), None
        response = super().render_change_form(request, context, *args, **kw)
        is_held = _waits_for_switch(kw["obj"]) or _waits_for_pause(kw["obj"])
        if _is_untried(kw["obj"]) and not is_held:
            response["Refresh"] = "2"  # until there is a result to show
        return response

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(require_POST(self.redeliver))
        return [path("<uuid:pk>/redeliver/", view, name="redeliver"), *super().get_urls()]

    def redeliver(self, request: HttpRequest, pk: UUID) -> HttpResponse:
        get_object_or_404(Delivery, pk=pk)
        try:
            destinations.redeliver(Delivery.objects.filter(pk=pk), admin_of(request))
        except Conflict as conflict:
            messages.error(request, str(conflict))
        return redirect("admin:approvals_delivery_change", pk)


def _named(destination: Destination) -> str:
    return f"{destination} ({destination.medium})"


def pause_of(destination: Destination) -> str:
    if not (destination.is_paused and (until := destination.paused_until)):
        return ""
    return f"Paused until {until.day} {until:%b, %H:%M:%S} UTC, because the receiver is busy."


def _waits_for_switch(delivery: Delivery) -> bool:
    return _can_be_held(delivery) and not delivery.destination.is_active


def _waits_for_pause(delivery: Delivery) -> bool:
    return _can_be_held(delivery) and delivery.destination.is_paused


def _can_be_held(delivery: Delivery) -> bool:
    return delivery.status == DeliveryStatus.PENDING and delivery.topic not in ON_REQUEST


def _is_untried(delivery: Delivery) -> bool:
    return delivery.status == DeliveryStatus.PENDING and not delivery.attempts
