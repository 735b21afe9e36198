"""Compare the draft with the policy in force, then publish or discard it."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods

from approvals.admin.base import admin_of, render_page
from approvals.admin.policy.backtesting import UNWARNED, backtest_context, was_warned_of
from approvals.core import drafts, policies, policy_changes
from approvals.core.errors import Conflict
from approvals.models import PolicyProposal
from approvals.policy.validation import InvalidPolicy
from approvals.policy.wording import diff_rows, explain, summary, title_of


class PublishForm(forms.Form):
    comment = forms.CharField(
        label="Why this change", required=False, max_length=500, help_text="Kept with the version."
    )


@require_http_methods(["GET", "POST"])
def draft(request: HttpRequest) -> HttpResponse:
    form = PublishForm(request.POST or None, label_suffix="")
    try:
        if request.POST.get("discard") == "" and "sure" not in request.POST:
            return _page(request, form, is_discarding=True)
        if "discard" in request.POST:
            key = request.POST["discard"] or None
            drafts.discard(admin_of(request), request.POST.get("stamp", ""), key)
            messages.success(request, "Dropped the change." if key else "Discarded the draft.")
        elif "again" in request.POST:
            backtest_context(drafts.current_draft(), again=True)
        elif form.is_valid() and _hides_an_incident(request):
            messages.error(request, f"The draft was not published. {UNWARNED}")
        elif form.is_valid():
            stamp, comment = request.POST.get("stamp", ""), form.cleaned_data["comment"]
            return after_submitting(request, drafts.publish(admin_of(request), stamp, comment))
    except Conflict as conflict:
        messages.error(request, f"{conflict} Nothing was done: this is how it stands now.")
    except InvalidPolicy:
        messages.error(request, "The draft was not published.")
    return _page(request, form)


def after_submitting(request: HttpRequest, submitted: policy_changes.Submitted) -> HttpResponse:
    messages.success(request, policy_changes.outcome_of(submitted))
    waits = isinstance(submitted, PolicyProposal)
    return redirect(
        "admin:policy_proposals" if waits else "admin:approvals_policyversion_changelist"
    )


def _hides_an_incident(request: HttpRequest) -> bool:
    """As when one is opened while the page is."""
    current = drafts.current_draft()
    if current.stamp != request.POST.get("stamp"):
        return False  # publishing refuses that by itself
    found = backtest_context(current)
    return not was_warned_of(request, found.get("regressions", []) + found.get("still_passing", []))


def _page(request: HttpRequest, form: PublishForm, *, is_discarding: bool = False) -> HttpResponse:
    current = drafts.current_draft()
    problems, warnings, backtest = [], [], {}
    try:
        warnings = explain(policies.warnings_for(current.policy()), current.entries)
        backtest = backtest_context(current)
    except InvalidPolicy as invalid:
        problems = explain(invalid.problems, current.entries)
    currency = current.in_force["currency"]
    warnings += [
        f"{title_of(key)}: it became {summary(current.in_force.get(key), currency)} in a version "
        f"published after {change.edited_by}'s edit. Publishing the draft replaces that."
        for key, change in current.changes.items()
        if current.is_overtaken(key)
    ]
    return render_page(
        request,
        "policy/draft",
        "Draft",
        draft=current,  # the stamp must be that of the rows shown
        rows=diff_rows(current.in_force, current.entries, current.author_of),
        problems=problems,
        warnings=warnings,
        form=form,
        is_discarding=is_discarding,
        **backtest,
    )
