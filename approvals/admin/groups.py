"""Groups, with their members and working hours."""

from datetime import date
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.contrib import admin
from django.contrib.auth.models import Group
from django.http import HttpRequest

from approvals.accounts import groups
from approvals.admin.accounts import TeamPage
from approvals.admin.base import OnlyWhatWasChanged, admin_of
from approvals.models import User, WorkingHours
from approvals.models.working_hours import DAYS

_HOURS = ("days", "start", "end", "zone", "holidays")
_MEMBERS = User.objects.people().filter(is_active=True)


def _time_field(label: str, help_text: str = "") -> forms.Field:
    widget = forms.TimeInput({"type": "time"}, "%H:%M")
    return forms.TimeField(label=label, required=False, widget=widget, help_text=help_text)


class GroupForm(OnlyWhatWasChanged):
    members = forms.ModelMultipleChoiceField(
        _MEMBERS, required=False, widget=forms.CheckboxSelectMultiple
    )
    days = forms.TypedMultipleChoiceField(
        choices=list(enumerate(DAYS)),
        coerce=int,
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    start = _time_field("From")
    end = _time_field("Until", "A time that is not after the first is on the next day.")
    zone = forms.ChoiceField(
        label="Time zone",
        required=False,
        choices=lambda: [("", ""), *((name, name) for name in sorted(available_timezones()))],
    )
    holidays = forms.CharField(
        required=False,
        max_length=20_000,
        widget=forms.Textarea({"rows": 2}),
        help_text="Days off, such as 2027-12-24, 2027-12-25.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial["members"] = list(_MEMBERS.filter(groups=self.instance))
        if hours := getattr(self.instance, "hours", None):
            self.initial.update({name: getattr(hours, name) for name in _HOURS})
            self.initial["holidays"] = ", ".join(hours.holidays)

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if Group.objects.filter(name__iexact=name).exists():
            raise forms.ValidationError("There is already a group with this name.")
        return name

    def clean_holidays(self) -> list[str]:
        days = set()
        for written in self.cleaned_data["holidays"].replace(",", " ").split():
            try:
                days.add(date.fromisoformat(written).isoformat())
            except ValueError:
                raise forms.ValidationError(f"Write {written} as year-month-day.") from None
        return sorted(days)

    def clean(self) -> None:
        super().clean()
        if self.cleaned_data.get("days"):
            for name in ("start", "end", "zone"):
                if name in self.cleaned_data and self.cleaned_data[name] in (None, ""):
                    self.add_error(name, "Working days need this too.")
        elif not hasattr(self.instance, "hours") and set(_HOURS) & set(self.changed_data):
            self.add_error("days", "Tick the working days, or empty the fields below.")


class GroupAdmin(TeamPage):
    title = "Groups"
    adding = "Add a group"
    introduction = (
        "An agent can belong to a group, whose members alone then see its work. "
        "A rule or an escalation can send a review to a group."
    )
    form = GroupForm
    fieldsets = [
        (None, {"fields": ["name", "members"]}),
        (
            "Working hours",
            {
                "fields": _HOURS,
                "description": "Reminders, escalations and deadlines of the group's new reviews "
                "count only these hours. With no day ticked, every hour counts.",
            },
        ),
    ]
    ordering = ["name"]
    list_display = ["name", "reviewers", "working_hours"]

    def reviewers(self, group: Group) -> str:
        return ", ".join(map(str, User.objects.deciders().filter(groups=group))) or "Nobody"

    @admin.display(description="Working hours")
    def working_hours(self, group: Group) -> str:
        return str(getattr(group, "hours", "Always"))

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["name"] if obj else []  # published policies name it

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return obj is not None and not groups.is_in_use(obj)

    def save_model(self, request: HttpRequest, obj: Group, form: Any, change: bool) -> None:
        actor, given = admin_of(request), form.cleaned_data
        group = obj if change else groups.add(obj.name, actor)
        obj.pk = group.pk
        shown = request.POST.getlist("initial-members")
        wanted = {str(user.pk) for user in given["members"]}
        for user in _MEMBERS.all():
            if (str(user.pk) in wanted) != (str(user.pk) in shown):
                groups.set_membership(user, group, actor, member=str(user.pk) in wanted)
        if set(_HOURS) & set(form.changed_data):
            hours = WorkingHours(group=group, **{name: given[name] for name in _HOURS})
            groups.set_hours(group, hours if hours.days else None, actor)

    def delete_model(self, request: HttpRequest, obj: Group) -> None:
        groups.remove(obj, admin_of(request))

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django would refuse, since working hours have no page of their own."""
        return [str(obj) for obj in objs], {}, set(), []
