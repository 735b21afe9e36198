"""Channels and webhooks. A URL is never shown once saved, and a signing secret only once."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth.models import Group
from django.db import transaction
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path, reverse
from django.utils.html import format_html, format_html_join
from django.views.decorators.http import require_POST

from approvals.accounts import shown_once
from approvals.admin.base import OnlyWhatWasChanged, Page, admin_of, render_page, row_button
from approvals.admin.deliveries import pause_of
from approvals.core.errors import Conflict
from approvals.integrations import destinations
from approvals.integrations.topics import FOR_PEOPLE, FOR_WEBHOOKS
from approvals.integrations.transport import BadAddress
from approvals.models import ON_REQUEST, DeliveryStatus, Destination, Medium, Topic
from approvals.values.text import one_line, period

_FAILED = Q(status=DeliveryStatus.FAILED) & ~Q(topic__in=ON_REQUEST)


def _topics_field(label: str, offered: dict[Topic, str]) -> forms.Field:
    return forms.MultipleChoiceField(
        label=label,
        choices=list(offered.items()),
        initial=list(offered),
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Choose at least one."},
    )


def _group_field(gets: str) -> forms.Field:
    return forms.ModelChoiceField(
        Group.objects.order_by("name"),
        required=False,
        empty_label="None",
        help_text=f"With a group, it gets {gets}. With none, it gets every agent that belongs to "
        "no group.",
    )


class DestinationForm(OnlyWhatWasChanged):
    url_help = ""
    # Not the model's field, which would put the stored URL in the page.
    new_url = forms.CharField(
        label="URL",
        max_length=4_000,
        widget=forms.TextInput({"autocomplete": "off", "spellcheck": "false", "size": 70}),
    )

    class Meta:
        help_texts = {"is_active": "While this is off, what happens is not sent here, even later."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        field = self.fields["new_url"]
        field.help_text = f"{self.url_help} It is not shown again."
        if self.instance.pk:
            field.label, field.required = "New URL", False
            field.help_text = format_html("Empty keeps the one for {}.", self.instance.service)
        else:
            self.initial.pop("topics", None)

    def clean_name(self) -> str:
        name = one_line(self.cleaned_data["name"], 150)
        others = type(self.instance).objects.filter(medium=self.instance.MEDIUM)
        if others.filter(name__iexact=name).exclude(pk=self.instance.pk).exists():
            raise forms.ValidationError("Another one has this name.")
        return name

    def clean_new_url(self) -> str:
        if url := self.cleaned_data["new_url"]:
            try:
                destinations.service_of(self.instance.MEDIUM, url)
            except BadAddress as error:
                raise forms.ValidationError(str(error)) from None
        return str(url)


class ChannelForm(DestinationForm):
    url_help = (
        "For the Slack app, a channel's id or link. Otherwise, the incoming webhook address that "
        "Slack, Teams or Discord gives, or an Apprise URL."
    )
    topics = _topics_field("Post when", FOR_PEOPLE)
    group = _group_field("that group's agents and the reviews routed or escalated to it")


class WebhookForm(DestinationForm):
    url_help = "Each event is posted here as signed JSON."
    topics = _topics_field("Events", FOR_WEBHOOKS)
    group = _group_field("that group's agents")


class DestinationAdmin(Page):
    medium: Medium

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).filter(medium=self.medium).select_related("group")

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        stored = ["is_active", *self.get_readonly_fields(request, obj)] if obj else []
        return ["name", "new_url", "group", "topics", *stored]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["state"] if obj and (obj.why_off or obj.is_paused) else []

    def state(self, destination: Destination) -> str:
        if not destination.is_active:
            return f"Switched off. {destination.why_off}".strip()
        return pause_of(destination) or "On"

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        if not (settings.HITL_BASE_URL or settings.HITL_SERVED_AT):
            messages.warning(request, "Set HITL_BASE_URL, or links in messages will lack a host.")
        return super().changelist_view(request)

    @admin.display(description="Deliveries")
    def health(self, destination: Destination) -> str:
        counts = destination.deliveries.aggregate(
            sent=Count("pk", filter=Q(status=DeliveryStatus.SENT)),
            pending=Count("pk", filter=Q(status=DeliveryStatus.PENDING)),
            failed=Count("pk", filter=_FAILED),
        )
        words = ", ".join(f"{number:,} {status}" for status, number in counts.items() if number)
        log = reverse("admin:approvals_delivery_changelist", query={"to": destination.pk})
        link = format_html('<a href="{}">{}</a>', log, words or "None yet")
        if not counts["failed"]:
            return link
        return format_html("{} {}", link, self._button("Resend failed", "resend", destination))

    @admin.display(description="Check")
    def buttons(self, destination: Destination) -> str:
        return self._button("Send a test", "test", destination)

    def _button(self, label: str, view: str, destination: Destination) -> str:
        return row_button(label, reverse(f"admin:{self.medium}_{view}", args=[destination.pk]))

    def get_urls(self) -> list[Any]:
        return [*map(self._route, ["test", "resend"]), *super().get_urls()]

    def _route(self, name: str) -> Any:
        def view(request: HttpRequest, pk: int) -> Any:
            return getattr(self, name)(
                request, get_object_or_404(self.get_queryset(request), pk=pk)
            )

        guarded = self.admin_site.admin_view(require_POST(view))
        return path(f"<int:pk>/{name}/", guarded, name=f"{self.medium}_{name}")

    def test(self, request: HttpRequest, destination: Destination) -> HttpResponse:
        delivery = destinations.send_test(destination, admin_of(request))
        return redirect("admin:approvals_delivery_change", delivery.pk)

    def resend(self, request: HttpRequest, destination: Destination) -> HttpResponse:
        failed = destination.deliveries.filter(_FAILED)
        try:
            count = destinations.redeliver(failed, admin_of(request))
        except Conflict as conflict:
            messages.error(request, str(conflict))
        else:
            self.message_user(request, f"Queued {count:,} again for {destination}.")
        return redirect(f"admin:approvals_{self.medium}_changelist")

    def save_model(self, request: HttpRequest, obj: Destination, form: Any, change: bool) -> None:
        fields = dict(form.changes if change else form.cleaned_data)
        if url := fields.pop("new_url", ""):
            fields["url"] = url
        if change:
            destinations.change(obj, admin_of(request), fields)
        else:
            obj.pk = destinations.add(self.medium, admin_of(request), **fields).pk

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django would list every delivery, and refuse because the log is read only."""
        return [f"{obj}, with its deliveries" for obj in objs], {}, set(), []

    def delete_model(self, request: HttpRequest, obj: Destination) -> None:
        destinations.remove(obj, admin_of(request))


class ChannelAdmin(DestinationAdmin):
    title = "Channels"
    adding = "Add a channel"
    introduction = (
        "Post to Slack, Teams and the like when a review needs someone. Everyone in a channel "
        "sees the arguments, with secrets masked. People choose their own mail under Account."
    )
    medium = Medium.CHANNEL
    form = ChannelForm
    list_display = ["name", "state", "health", "buttons", "service", "reviews"]

    def reviews(self, channel: Destination) -> str:
        return f"Those for {channel.group}" if channel.group else "All but teams'"


class WebhookAdmin(DestinationAdmin):
    title = "Webhooks"
    adding = "Add a webhook"
    introduction = "Tell another system when a review opens or is decided, or a run ends."
    medium = Medium.WEBHOOK
    form = WebhookForm
    list_display = ["name", "state", "health", "buttons", "host", "group", "events"]

    def host(self, webhook: Destination) -> str:
        return webhook.service

    def events(self, webhook: Destination) -> str:
        return format_html_join("", "{}<br>", ([topic] for topic in webhook.topics))

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return [*super().get_readonly_fields(request, obj), "signing"] if obj else []

    @admin.display(description="Signing secret")
    def signing(self, webhook: Destination) -> str:
        # A link: as the form's first button, it would be pressed by Enter in any field.
        url = reverse("admin:webhook_secret", args=[webhook.pk])
        label = "Replace it, or end the old one" if webhook.old_secrets_in_use else "Replace it"
        return format_html('Not shown again. <a href="{}">{}</a>', url, label)

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(self.secret)
        return [path("<int:pk>/secret/", view, name="webhook_secret"), *super().get_urls()]

    def secret(self, request: HttpRequest, pk: int) -> HttpResponse:
        webhook = get_object_or_404(self.get_queryset(request), pk=pk)
        if "end_old" in request.POST:
            destinations.end_old_secrets(webhook, admin_of(request))
            self.message_user(request, f"Only the newest secret of {webhook} signs now.")
            return redirect("admin:approvals_webhook_changelist")
        if request.method == "POST":
            with transaction.atomic():
                destinations.replace_secret(webhook, admin_of(request))
                if "leaked" in request.POST:
                    destinations.end_old_secrets(webhook, admin_of(request))
            return self._show_secret(request, webhook)
        return render_page(
            request,
            "signing_secret",
            f"Signing secret of {webhook}",
            secret=shown_once.take(request),
            was_shown=shown_once.PARAMETER in request.GET,
            overlap=period(destinations.OLD_SECRET_SIGNS_FOR),
            old_until=max(webhook.old_secrets_in_use.values(), default=None),
        )

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: Any = None) -> Any:
        obj.refresh_from_db()
        return self._show_secret(request, obj)

    def _show_secret(self, request: HttpRequest, webhook: Destination) -> HttpResponse:
        page = reverse("admin:webhook_secret", args=[webhook.pk])
        return shown_once.redirect_to_show(request, page, webhook.signing_secret)
