"""Users, groups and API tokens."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth import password_validation, update_session_auth_hash
from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from approvals.accounts import shown_once, staffing, users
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


class UserForm(OnlyWhatWasChanged):
    new_password = password_field(
        "New password",
        required=False,
        help_text="Empty keeps the present one. A user who has none can only use tokens.",
    )
    password_again = password_field("New password again", required=False)

    class Meta:
        widgets = {"role": forms.RadioSelect, "groups": forms.CheckboxSelectMultiple}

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
    list_display = ["username", "role_name", "member_of", "email", "is_active"]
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
        return super().get_queryset(request).prefetch_related("groups")

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        active = ["is_active"] if obj else []
        return ["username", "email", "role", "groups", *active, "new_password", "password_again"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["username"] if obj else []  # audit events name people by it

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        return db_field.formfield(**kwargs)  # without the pop-up for adding a group

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        actor = admin_of(request)
        if not change:
            obj.pk = users.add_user(obj.username, obj.role, actor=actor).pk
        user = users.change_user(obj, actor, form.changes)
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


class GroupForm(OnlyWhatWasChanged):
    members = forms.ModelMultipleChoiceField(
        User.objects.deciders(), required=False, widget=forms.CheckboxSelectMultiple
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial["members"] = list(User.objects.deciders().filter(groups=self.instance))

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if Group.objects.filter(name__iexact=name).exists():
            raise forms.ValidationError("There is already a group with this name.")
        return name


class GroupAdmin(TeamPage):
    title = "Groups"
    adding = "Add a group"
    introduction = "A rule or an escalation can send a review to a group. Groups grant no rights."
    form = GroupForm
    fields = ["name", "members"]
    ordering = ["name"]
    list_display = ["name", "reviewers"]

    def reviewers(self, group: Group) -> str:
        return ", ".join(map(str, User.objects.deciders().filter(groups=group))) or "Nobody"

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["name"] if obj else []  # published policies name it

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return obj is not None and not users.group_is_in_use(obj)

    def save_model(self, request: HttpRequest, obj: Group, form: Any, change: bool) -> None:
        actor = admin_of(request)
        group = obj if change else users.add_group(obj.name, actor)
        obj.pk = group.pk
        shown = request.POST.getlist("initial-members")
        wanted = {str(user.pk) for user in form.cleaned_data["members"]}
        for user in User.objects.deciders():
            if (str(user.pk) in wanted) != (str(user.pk) in shown):
                users.set_membership(user, group, actor, member=str(user.pk) in wanted)

    def delete_model(self, request: HttpRequest, obj: Group) -> None:
        users.remove_group(obj, admin_of(request))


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
