from typing import Any

from django import forms
from django.contrib.auth.models import Group

from approvals.admin.policy.draft_form import DraftForm
from approvals.admin.policy.fields import PolicyField, RatesField, Suggesting
from approvals.core.drafts import Draft
from approvals.policy.compliance_packs import PACK_NAMES, PACK_TAGS, Pack
from approvals.policy.entries import Entries
from approvals.policy.validation import currency_of
from approvals.policy.wording import SETTINGS, title_of
from approvals.values.changes import Path


def _keys(section: str) -> list[str]:
    return [key for key in SETTINGS if key.startswith(f"{section}.")]


def group_names() -> list[str]:
    return list(Group.objects.order_by("name").values_list("name", flat=True))


class SettingsForm(DraftForm):
    SECTIONS = [
        (
            "Thresholds",
            "Every action gets a risk score from 0 to 1. These two lines turn it into a tier.",
            _keys("thresholds"),
        ),
        (
            "Safety nets",
            "These hold whatever the score.",
            ["session_spend_cap", "confirm_from", "low_confidence_below", "compliance"],
        ),
        (
            "Money",
            "A cost is shown in its own currency, and converted for these limits.",
            ["currency", "rates"],
        ),
        ("Spot checks", "They hold nothing up, and show what gets through.", ["spot_check_rate"]),
        ("Waiting reviews", "Counted from when a review opens.", _keys("review")),
        (
            "Earned trust",
            "People whose runs keep being approved get fewer quick reviews. "
            "Trust never spares a full review.",
            _keys("autonomy"),
        ),
        ("Cost bands", "An action's cost falls into one of four bands.", _keys("cost_bands")),
        ("Levels", "How much each fact counts towards the score, from 0 to 1.", _keys("levels")),
        ("Formula", "How the levels become one score.", _keys("formula")),
        ("Publishing", "", ["second_admin"]),
    ]

    def __init__(self, data: Any, draft: Draft) -> None:
        self.keys = [key for *_, keys in self.SECTIONS for key in keys]
        seen = {key: draft.entries[key] for key in self.keys}
        super().__init__(data, draft, seen, seen)
        self.site_currency = currency_of(data) if "currency" in (data or ()) else self.site_currency
        self.fields.update({key: _field(key) for key in self.keys})

    def wanted(self) -> Entries:
        wanted = {key: self.cleaned_data[key] for key in self.keys}
        packs = self.cleaned_data["seen"].get("compliance") or []
        if "compliance" in wanted and set(packs) == set(wanted["compliance"]):
            wanted["compliance"] = packs  # boxes have no order
        return wanted

    def field_at(self, key: str, within: Path) -> str | None:
        return key if key in self.fields else None


class SecondOpinionForm(SettingsForm):
    SECTIONS = [
        (
            "The reader",
            "A language model reads each held action, and says how likely it is to be wrong and "
            "why. That changes no tier until a rule reads second_opinion.",
            [f"second_opinion.{name}" for name in ("model", "timeout", "daily_limit")],
        ),
        ("Measuring it", "", ["second_opinion.blind_rate", "second_opinion.miss_at_most"]),
    ]


def _field(key: str) -> forms.Field:
    definition = SETTINGS[key]
    words: dict[str, Any] = {"label": title_of(key), "help_text": definition.description}
    if key == "compliance":
        packs = [(pack, _describe(pack)) for pack in PACK_TAGS]
        return forms.MultipleChoiceField(
            choices=packs, required=False, widget=forms.CheckboxSelectMultiple, **words
        )
    if key == "rates":
        return RatesField(definition, **words)
    if key == "formula.kind":
        kinds = [("max", "Highest level"), ("weighted", "Weighted sum")]
        return forms.ChoiceField(choices=kinds, **words)
    if key == "review.escalate_to":
        return PolicyField(definition, widget=Suggesting(group_names), **words)
    if definition.annotation is bool:
        return forms.BooleanField(required=False, **words)
    return PolicyField(definition, required=definition.default is not None, **words)


def _describe(pack: Pack) -> str:
    name = PACK_NAMES[pack]
    spending = ", and spending that cannot be undone" if pack == "finance" else ""
    return f"{name[0].upper()}{name[1:]}: tools tagged {', '.join(PACK_TAGS[pack])}{spending}"
