from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from approvals.admin.base import OnlyWhatWasChanged, Page, admin_of
from approvals.core.actions import counting
from approvals.core.policies import active_policy
from approvals.models import Trust
from approvals.policy.trust import autonomy_of


class PinForm(OnlyWhatWasChanged):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        levels = Trust._meta.get_field("pinned").choices or []
        self.fields["pinned"].widget = forms.Select(choices=[("", "Not pinned"), *levels])


class AutonomyAdmin(Page):
    title = "Autonomy levels"
    introduction = (
        "A higher level lets more of a person's quick-review actions run alone. It never spares a "
        "full review. People appear here once a run has been started on their behalf."
    )
    form = PinForm
    list_display = ["person", "level", "how", "account"]
    list_select_related = ["account"]
    search_fields = ["person", "account__username"]
    search_help_text = "By person or account."
    readonly_fields = ["person", "account", "level", "how"]
    fields = [*readonly_fields, "pinned"]

    def level(self, record: Trust) -> str:
        return autonomy_of(active_policy(), record.record)[0].title()

    @admin.display(description="How it was earned")
    def how(self, record: Trust) -> str:
        return autonomy_of(active_policy(), record.record)[1]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Trust, form: Any, change: bool) -> None:
        if form.changes:
            counting.pin(obj, obj.pinned, admin_of(request))
