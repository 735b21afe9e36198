"""What admin's pages share."""

import re
from html import unescape
from typing import TYPE_CHECKING, Any, cast

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils.html import format_html, strip_tags
from django.utils.safestring import SafeString

from approvals.models import User
from approvals.values.text import as_text, spell_out

if TYPE_CHECKING:
    _ModelAdmin = admin.ModelAdmin[Any]
    ModelForm = forms.ModelForm[Any]
else:
    _ModelAdmin, ModelForm = admin.ModelAdmin, forms.ModelForm


class Page(_ModelAdmin):
    """Nothing is deleted unless a page allows it, and the audit log replaces Django's own."""

    title = ""
    introduction = ""
    adding = ""  # the title of the page that adds one, and the label of its buttons
    actions = None
    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    view_on_site = False

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return super().changelist_view(request, {"title": self.title})

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        context |= {"show_save_and_continue": False, "show_save_and_add_another": False}
        if kw.get("add"):
            context["title"] = self.adding
        return super().render_change_form(request, context, *args, **kw)

    def message_user(self, request: HttpRequest, message: Any, *args: Any, **kw: Any) -> None:
        """Without Django's link: the dashboard may be the next page, and shows messages as text."""
        text = unescape(strip_tags(message)) if isinstance(message, SafeString) else message
        super().message_user(request, text, *args, **kw)

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        """Django would filter on any column, and so spell out a hash or what an event hides."""
        offered = {getattr(each, "parameter_name", each) for each in self.list_filter}
        return re.sub("(__id)?__exact$|__isnull$", "", lookup) in offered

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        return redirect("admin:approvals_auditevent_changelist")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def log_addition(self, *_: Any, **__: Any) -> Any:
        pass

    log_change = log_deletions = log_addition


class ReadOnlyPage(Page):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class OnlyWhatWasChanged(ModelForm):
    """`changes` is measured against what the page showed, so a stale page undoes nothing."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for field in self.fields.values():
            field.show_hidden_initial = not isinstance(field.widget, forms.PasswordInput)

    @property
    def changes(self) -> dict[str, Any]:
        valid = self.cleaned_data
        return {name: valid[name] for name in self.changed_data if name in valid}


def admin_of(request: HttpRequest) -> User:
    return cast(User, request.user)


def render_page(request: HttpRequest, template: str, title: str, **context: Any) -> HttpResponse:
    """One of `templates/admin`, with admin's header and sidebar."""
    context = admin.site.each_context(request) | {"title": title, "subtitle": None} | context
    return TemplateResponse(request, f"admin/{template}.html", context)


def row_button(label: str, url: str) -> str:
    """It submits the list's own form, which carries the CSRF token."""
    return format_html('<button class="button" formaction="{}">{}</button>', url, label)


def preformatted(value: Any) -> str:
    return "-" if value is None else format_html("<pre>{}</pre>", spell_out(as_text(value, 2)))
