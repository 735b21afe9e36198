"""The filters and forms of the incident log."""

from typing import Any, cast

from django import forms
from django.db.models import Q, QuerySet
from django.http import QueryDict

from approvals.core.policies import active_policy
from approvals.core.reviews.decisions import MAX_REASON_LENGTH
from approvals.core.visibility import Visibility
from approvals.insights.incidents.log import Findings
from approvals.models import Incident, IncidentStatus, Preventable, Severity, User
from approvals.policy.vocabulary import MAX_AMOUNT, plain_amount
from approvals.values.text import storable
from approvals.views.forms.controls import unix_lines
from approvals.views.forms.filters import Filters


class IncidentFilters(Filters):
    def __init__(self, query: QueryDict, user: User) -> None:
        super().__init__(query, user)
        self.offer_agents()
        self.offer_tools()
        self.offer("status", "Any status", IncidentStatus.choices)
        self.offer("severity", "Any severity", Severity.choices)

    def incidents(self) -> QuerySet[Incident]:
        found = self.visible.incidents().about(self.data["agent"], self.data["tool"])
        found = found.filter(**self.exact("status", "severity"))
        return found.filter(
            *(Q(what_happened__icontains=word) | Q(fix__icontains=word) for word in self.words)
        )


class _Prose(forms.CharField):
    def __init__(self, **options: Any) -> None:
        widget = forms.Textarea({"rows": 3})
        super().__init__(max_length=MAX_REASON_LENGTH, widget=widget, **options)
        del self.widget.attrs["maxlength"]  # or a browser would cut what is pasted, in silence

    def to_python(self, value: Any) -> str | None:
        return super().to_python(storable(unix_lines(value or "")))


class _Amount(forms.DecimalField):
    currency = ""
    widget = forms.TextInput({"inputmode": "decimal"})
    default_error_messages = {"invalid": "Write an amount, such as 1,200.50."}

    def to_python(self, value: Any) -> Any:
        return super().to_python(plain_amount(value, self.currency))


class IncidentForm(forms.Form):
    what_happened = _Prose()
    severity = forms.ChoiceField(choices=Severity.choices, initial=Severity.MEDIUM)
    cost = _Amount(
        label="What it cost",
        required=False,
        min_value=0,
        max_value=MAX_AMOUNT - 1,
        decimal_places=2,
    )
    preventable = forms.ChoiceField(
        label="Would a review have stopped it?",
        choices=Preventable.choices,
        initial=Preventable.UNSURE,
    )
    fix = _Prose(label="The fix", help_text="What was done, or is to be done.", required=False)

    def __init__(self, *args: Any, currency: str = "", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        cost: Any = self.fields["cost"]
        cost.currency = currency or active_policy().currency
        cost.help_text = f"In {cost.currency}. Leave it empty if you do not know."

    def findings(self) -> Findings:
        return Findings(**{name: self.cleaned_data[name] for name in IncidentForm.base_fields})


class FreeIncidentForm(IncidentForm):
    """For an incident about nothing that is stored here."""

    agent = forms.ChoiceField(
        required=False, help_text="Without one, every team sees the incident."
    )
    tool = forms.ChoiceField(required=False, help_text="With a tool, a rule can be proposed.")

    def __init__(self, posted: Any, visible: Visibility) -> None:
        super().__init__(posted)
        for field, names in (("agent", visible.agents()), ("tool", visible.tools())):
            choices = [("", "None in particular"), *((name, name) for name in names)]
            cast(forms.ChoiceField, self.fields[field]).choices = choices


class IncidentUpdateForm(IncidentForm):
    status = forms.ChoiceField(
        choices=IncidentStatus.choices,
        help_text="Dismiss it if nothing was wrong after all. Drafts are then not tested on it.",
    )
    version = forms.IntegerField(widget=forms.HiddenInput)

    field_order = ["what_happened", "severity", "cost", "preventable", "status"]
