"""Single sign-on, second factors and SCIM."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth.models import Group
from django.core.validators import validate_domain_name, validate_email
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from approvals.accounts import directory, shown_once
from approvals.accounts.signing_in import admission, configuration, sessions
from approvals.admin.base import ModelForm, OnlyWhatWasChanged, Page, admin_of, render_page
from approvals.models import DirectoryEntry, ProviderGroup, SignInSettings, User
from approvals.models.accounts import PEOPLE


class SettingsForm(OnlyWhatWasChanged):
    second_factor_roles = forms.MultipleChoiceField(
        label="Roles that need a second factor",
        choices=[(role.value, role.title()) for role in PEOPLE],
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="They set one up before their next page. Their tokens and Slack links work "
        "only if those were made after that.",
    )

    class Meta:
        model = SignInSettings
        fields = ["passwords", "groups_claim"]
        labels = {"passwords": "People can log in with a password"}
        help_texts = {
            "passwords": "Turning this off ends every login that was made with one. "
            "If the provider fails, run “hitl recover NAME” on the server.",
            "groups_claim": "Where the provider lists a person's groups, such as groups, roles "
            "or realm_access.roles.",
        }

    def __init__(self, request: HttpRequest) -> None:
        current, self.request = SignInSettings.current(), request
        initial = {"second_factor_roles": current.second_factor_roles}
        super().__init__(request.POST or None, instance=current, initial=initial, label_suffix="")

    def clean_passwords(self) -> bool:
        is_on: bool = self.cleaned_data["passwords"]
        if not is_on and self.instance.passwords and not sessions.is_by_provider(self.request):
            raise forms.ValidationError(
                "Log in through the provider first, to show that an admin still can."
            )
        return is_on


@require_http_methods(["GET", "POST"])
def sign_in(request: HttpRequest) -> HttpResponse:
    form = SettingsForm(request)
    if form.is_valid():
        configuration.change(form.changes, admin_of(request))
        messages.success(request, "The sign-in settings are saved.")
        return redirect("admin:sign_in")
    people = User.objects.people().filter(is_active=True)
    return render_page(
        request,
        "sign_in",
        "Signing in",
        form=form,
        issuer=settings.HITL_OIDC_ISSUER,
        callback=request.build_absolute_uri(reverse("provider_callback")),
        mappings=ProviderGroup.objects.count(),
        people=people.count(),
        with_second_factor=people.exclude(second_factor_since=None).count(),
        scim_address=request.build_absolute_uri(reverse("scim_users")).removesuffix("/Users"),
        scim_token=shown_once.take(request),
        unconnected=people.exclude(pk__in=admission.connected().values("pk")),
        unlisted=directory.unlisted,
        scim_people=DirectoryEntry.objects.filter(is_deleted=False).count(),
    )


@require_POST
def scim_token(request: HttpRequest) -> HttpResponse:
    if "revoke" in request.POST:
        configuration.revoke_scim_token(admin_of(request))
        messages.success(request, "The SCIM token is revoked.")
        return redirect("admin:sign_in")
    token = configuration.replace_scim_token(admin_of(request))
    return shown_once.redirect_to_show(request, reverse("admin:sign_in"), token)


_CHECKS: dict[str, Callable[[str], None]] = {
    ProviderGroup.Kind.ADDRESS: validate_email,
    ProviderGroup.Kind.DOMAIN: validate_domain_name,
}


class MappingForm(ModelForm):
    groups = forms.ModelMultipleChoiceField(
        Group.objects.order_by("name"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        label="Groups here",
    )

    class Meta:
        labels = {"kind": "Who"}
        widgets = {"kind": forms.RadioSelect}
        help_texts = {
            "name": "As the provider sends it. Entra sends a group's object id.",
            "role": "Of several, a person gets the highest. With none, they get no access.",
        }

    def clean(self) -> None:
        super().clean()
        given = self.cleaned_data
        if not (given.get("role") or given.get("groups")):
            self.add_error("role", "Choose a role, a group, or both.")
        if given.get("kind") == ProviderGroup.Kind.DOMAIN and "name" in given:
            given["name"] = given["name"].removeprefix("@")
        if "name" in given and (check := _CHECKS.get(given.get("kind", ""))):
            try:
                check(given["name"])
            except forms.ValidationError as error:
                self.add_error("name", error)


class MappingAdmin(Page):
    title = "Provider groups"
    adding = "Map a group"
    introduction = (
        "At each login through the provider, these replace the person's role and groups. "
        "Someone whom none of them gives a role is refused, and loses their tokens."
    )
    form = MappingForm
    fields = ["kind", "name", "role", "groups"]
    list_display = ["name", "sort", "role", "groups_here"]

    @admin.display(description="Kind")
    def sort(self, mapping: ProviderGroup) -> str:
        return mapping.kind.title()

    def groups_here(self, mapping: ProviderGroup) -> str:
        return ", ".join(sorted(map(str, mapping.groups.all()))) or "-"

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        configuration.save_mapping(obj, form.cleaned_data["groups"], admin_of(request))

    def delete_model(self, request: HttpRequest, obj: ProviderGroup) -> None:
        configuration.remove_mapping(obj, admin_of(request))
