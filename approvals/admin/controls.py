"""Kill switches and saved rejection reasons."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import F
from django.http import HttpRequest
from django.shortcuts import redirect
from django.urls import reverse

from approvals.admin.base import ModelForm, Page, admin_of, row_button
from approvals.core import catalog, kill_switch
from approvals.core.reviews import saved_reasons
from approvals.models import KillSwitch, SavedReason


def _choices(everything: str, names: list[str]) -> list[tuple[str, str]]:
    return [("", everything), *((name, name) for name in names)]


class KillSwitchForm(ModelForm):
    # Chosen, not typed: a misspelt name would stop nothing and look as if it had.
    agent = forms.ChoiceField(
        required=False, choices=lambda: _choices("All agents", catalog.agent_names())
    )
    tool = forms.ChoiceField(
        required=False, choices=lambda: _choices("All tools", catalog.tool_names())
    )
    reason = forms.CharField(required=False, max_length=300, help_text="Shown in the banner.")

    def clean(self) -> None:
        agent, tool = self.cleaned_data.get("agent"), self.cleaned_data.get("tool")
        if agent and tool and tool not in catalog.tool_names([agent]):
            self.add_error("tool", f"{agent} has no tool {tool}, so this would stop nothing.")


class KillSwitchAdmin(Page):
    title = "Kill switches"
    adding = "Stop agents or a tool"
    introduction = (
        "While a switch is on, no action that it covers starts. Reviews can still be decided, "
        "and what was held runs once it is switched off."
    )
    form = KillSwitchForm
    fields = ["agent", "tool", "reason"]
    ordering = [F("released_at").desc(nulls_first=True)]
    list_display = ["stops", "reason", "by", "engaged_at", "released"]
    list_display_links = None
    list_select_related = ["engaged_by"]

    def stops(self, switch: KillSwitch) -> str:
        return str(switch)[:1].upper() + str(switch)[1:]

    @admin.display(description="Engaged by", ordering="engaged_by")
    def by(self, switch: KillSwitch) -> str:
        return str(switch.engaged_by or "The site itself")

    @admin.display(description="Switched off")
    def released(self, switch: KillSwitch) -> Any:
        url = reverse("kill_switch_release", args=[switch.pk])
        return switch.released_at or row_button("Switch off", url)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: KillSwitch, form: Any, change: bool) -> None:
        obj.pk = kill_switch.engage(admin_of(request), **form.cleaned_data).pk

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: Any = None) -> Any:
        self.message_user(request, f"Stopped {obj}.")
        return redirect("admin:approvals_killswitch_changelist")


class SavedReasonAdmin(Page):
    title = "Saved reasons"
    adding = "Add a reason"
    introduction = "Reviewers pick from these when they reject an action."
    list_display = ["text", "offered_for"]

    def offered_for(self, reason: SavedReason) -> str:
        return reason.tool or "All tools"

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    def save_model(self, request: HttpRequest, obj: SavedReason, form: Any, change: bool) -> None:
        saved_reasons.save(obj, admin_of(request))

    def delete_model(self, request: HttpRequest, obj: SavedReason) -> None:
        saved_reasons.remove(obj, admin_of(request))
