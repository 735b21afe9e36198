"""Users and API tokens."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth import password_validation, update_session_auth_hash
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from approvals.accounts import shown_once, staffing, users
from approvals.accounts.signing_in import admission, second_factors
from approvals.admin.base import (
    ModelForm,
    OnlyWhatWasChanged,
    Page,
    admin_of,
    render_page,
    row_button,
)
from approvals.core.errors import Conflict
from approvals.form_fields import password_field
from approvals.models import ApiToken, User
from approvals.models.accounts import Deactivator


class UserForm(OnlyWhatWasChanged):
    new_password = password_field(
        "New password",
        required=False,
        help_text="Empty keeps the present one. A user who has none can only use tokens.",
    )
    password_again = password_field("New password again", required=False)
    remove_second_factor = forms.BooleanField(
        label="Remove their second factor",
        required=False,
        help_text="For someone who has lost it. Their logins end.",
    )
    disconnect = forms.BooleanField(
        label="Disconnect from the provider",
        required=False,
        help_text="For someone whom the provider has made anew. Their logins end.",
    )

    class Meta:
        widgets = {
            "role": forms.RadioSelect,
            "groups": forms.CheckboxSelectMultiple,
            "back_on": forms.DateInput({"type": "date"}),
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.instance.pk:
            password, again = self.fields["new_password"], self.fields["password_again"]
            password.label, again.label = "Password", "Password again"
            password.help_text = "Leave it empty for an application, which only uses tokens."

    def clean_new_password(self) -> str:
        if password := self.cleaned_data["new_password"]:
            named = User(username=self.cleaned_data.get("username", self.instance.username))
            password_validation.validate_password(password, named)
        return str(password)

    def clean(self) -> None:
        super().clean()
        password = self.cleaned_data.get("new_password")
        if password is not None and password != self.cleaned_data.get("password_again"):
            self.add_error("password_again", "The two passwords differ.")
        try:
            users.check_an_admin_remains(self.instance, self.changes)
        except Conflict as conflict:
            self.add_error(None, str(conflict))


class TeamPage(Page):
    """Warns, and does not refuse: someone who has left must lose their access at once."""

    def changeform_view(
        self, request: HttpRequest, object_id: Any = None, *a: Any, **kw: Any
    ) -> Any:
        if request.method != "POST" or object_id is None:
            return super().changeform_view(request, object_id, *a, **kw)
        before = staffing.warnings()
        response = super().changeform_view(request, object_id, *a, **kw)
        for warning in staffing.warnings():
            if warning not in before:
                messages.warning(request, warning)
        return response


class UserAdmin(TeamPage):
    title = "Users"
    adding = "Add a user"
    introduction = "A user is never deleted, so that every decision keeps its name."
    form = UserForm
    list_display = ["username", "role_name", "member_of", "email", "signs_in", "is_active"]
    list_filter = ["is_active", "groups"]
    search_fields = ["username", "email"]
    search_help_text = "By name or email."

    @admin.display(description="Role", ordering="role")
    def role_name(self, user: User) -> str:
        return user.role.title()

    @admin.display(description="Groups")
    def member_of(self, user: User) -> str:
        return ", ".join(sorted(group.name for group in user.groups.all())) or "-"

    def get_queryset(self, request: HttpRequest) -> Any:
        connected = Exists(admission.connected().filter(pk=OuterRef("pk")))
        return (
            super()
            .get_queryset(request)
            .annotate(is_connected=connected)
            .prefetch_related("groups")
        )

    @admin.display(description="Logs in with")
    def signs_in(self, user: Any) -> str:
        ways = {
            "password": user.has_usable_password() and not user.is_connected,
            "provider": user.is_connected,
            "second factor": user.second_factor_since,
        }
        return ", ".join(way for way, is_used in ways.items() if is_used).capitalize() or "-"

    @admin.display(description="From the provider")
    def provider_says(self, user: User) -> str:
        if user.deactivated_by:
            return f"{Deactivator(user.deactivated_by).label}."
        return "They log in only through it, which replaces their address, role and groups."

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        shown = {
            "email_is_verified": settings.HITL_OIDC_ISSUER and not (obj and obj.is_connected),
            "provider_says": obj and (obj.is_connected or obj.deactivated_by),
            "role": True,
            "groups": True,
            "is_active": obj,
            "back_on": obj,
            "new_password": True,
            "password_again": True,
            "remove_second_factor": obj and obj.second_factor_since,
            "disconnect": obj and obj.is_connected,
        }
        return ["username", "email", *(name for name, is_shown in shown.items() if is_shown)]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["username", "provider_says"] if obj else []  # audit events name people by the first

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        return db_field.formfield(**kwargs)  # without the pop-up for adding a group

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        actor = admin_of(request)
        if not change:
            obj.pk = users.add_user(obj.username, obj.role, actor=actor).pk
        changes = form.changes
        if form.cleaned_data.get("email_is_verified") and {"email", "email_is_verified"} & {
            *changes
        }:
            # The address that the admin saw, which its owner may have changed since.
            changes |= {"email": form.cleaned_data["email"], "email_is_verified": True}
        user = users.change_user(obj, actor, changes)
        if changes.get("remove_second_factor"):
            second_factors.remove_all(user, actor)
        if changes.get("disconnect"):
            admission.disconnect(user, actor)
        if password := form.cleaned_data["new_password"]:
            users.set_password(user, password, actor)
            if user == actor:
                update_session_auth_hash(request, user)

    def response_post_save_change(self, request: HttpRequest, obj: User) -> Any:
        if obj == request.user and not obj.is_staff:  # admin's pages would now refuse them
            return redirect("queue")
        return super().response_post_save_change(request, obj)

    def save_related(self, *_: Any, **__: Any) -> None:
        """The service has set the groups."""


class TokenForm(ModelForm):
    user = forms.ModelChoiceField(
        User.objects.filter(is_active=True), help_text="The token can do what this user can."
    )


class TokenAdmin(Page):
    title = "API tokens"
    adding = "Issue a token"
    introduction = "Only a hash of each token is stored. Revoking one takes effect at once."
    form = TokenForm
    fields = ["user"]
    ordering = ["-created_at"]
    list_display = ["token", "user", "created_at", "revoked"]
    list_display_links = None
    list_select_related = ["user"]
    search_fields = ["user__username", "prefix"]
    search_help_text = "By user, or by the token's first characters."

    def token(self, token: ApiToken) -> str:
        return str(token)

    def revoked(self, token: ApiToken) -> Any:
        url = reverse("admin:revoke_token", args=[token.pk])
        return token.revoked_at or row_button("Revoke", url)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_urls(self) -> list[Any]:
        guarded = self.admin_site.admin_view
        return [
            path("<int:pk>/revoke/", guarded(require_POST(self.revoke)), name="revoke_token"),
            path("new/<int:user>/", guarded(self.show_new), name="new_token"),
            *super().get_urls(),
        ]

    def revoke(self, request: HttpRequest, pk: int) -> HttpResponse:
        token = get_object_or_404(ApiToken, pk=pk)
        users.revoke_token(token, admin_of(request))
        self.message_user(request, f"Revoked {token} of {token.user}.")
        return redirect("admin:approvals_apitoken_changelist")

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.issued = users.issue_token(obj.user, admin_of(request))

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: Any = None) -> Any:
        page = reverse("admin:new_token", args=[obj.user.pk])
        return shown_once.redirect_to_show(request, page, obj.issued)

    def show_new(self, request: HttpRequest, user: int) -> HttpResponse:
        title = f"New token for {get_object_or_404(User, pk=user)}"
        return render_page(request, "new_token", title, token=shown_once.take(request))
