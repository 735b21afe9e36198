from typing import Any

from django import forms
from django.contrib.auth import authenticate, password_validation

from approvals.form_fields import password_field
from approvals.integrations.topics import FOR_PEOPLE
from approvals.models import User
from approvals.views.access import PageRequest
from approvals.views.account.throttle import LOCKED_OUT, is_locked_out


class AddressForm(forms.Form):
    email = forms.EmailField(label="Email address", max_length=254)


class MailForm(forms.Form):
    topics = forms.MultipleChoiceField(
        choices=list(FOR_PEOPLE.items()), required=False, widget=forms.CheckboxSelectMultiple
    )


class AwayForm(forms.Form):
    back_on = forms.DateField(
        label="Away, and back on",
        required=False,
        widget=forms.DateInput({"type": "date"}),
        help_text="Until that day, in UTC, you get no mail and no review is passed to you.",
    )


class NewPasswordForm(forms.Form):
    new_password1 = password_field(
        "New password", help_text="At least 8 characters. Not a common one, nor only digits."
    )
    new_password2 = password_field("New password again")

    def __init__(self, user: User, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.user = user

    def clean_new_password1(self) -> str:
        password: str = self.cleaned_data["new_password1"]
        password_validation.validate_password(password, self.user)
        return password

    def clean_new_password2(self) -> str:
        again: str = self.cleaned_data["new_password2"]
        if again != self.cleaned_data.get("new_password1", again):
            raise forms.ValidationError("The two passwords differ.")
        return again


class ProvesOwner(forms.Form):
    """So that an unlocked laptop is not enough to take an account over."""

    request: PageRequest
    current_password = password_field("Current password", "current-password")

    def clean_current_password(self) -> str:
        name, password = self.request.user.username, self.cleaned_data["current_password"]
        # A wrong guess here counts like one on the login page.
        if authenticate(self.request, username=name, password=password) is None:
            locked_out = is_locked_out(self.request)
            raise forms.ValidationError(LOCKED_OUT if locked_out else "This is not your password.")
        return ""


class EmailForm(ProvesOwner):
    email = forms.EmailField(label="Email address", max_length=254, required=False)
    field_order = ["email"]

    def __init__(self, request: PageRequest, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, auto_id="address_%s", **kwargs)  # type: ignore[misc]
        self.request = request


class PasswordForm(ProvesOwner, NewPasswordForm):
    field_order = ["current_password"]

    def __init__(self, request: PageRequest, *args: Any) -> None:
        super().__init__(request.user, *args)
        self.request = request
