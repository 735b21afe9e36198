"""Published versions: who changed what, and rolling back."""

from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path, reverse
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from approvals.admin.base import ReadOnlyPage, admin_of
from approvals.admin.policy.backtesting import UNWARNED, incident_context, was_warned_of
from approvals.admin.policy.publishing import after_submitting
from approvals.core import policies, policy_changes
from approvals.core.errors import Conflict
from approvals.models import PolicyVersion
from approvals.policy.document import Policy
from approvals.policy.entries import entries_of
from approvals.policy.policy_file import dump_policy
from approvals.policy.validation import InvalidPolicy
from approvals.policy.wording import DiffRow, diff_rows, explain
from approvals.values.text import one_line


class VersionAdmin(ReadOnlyPage):
    title = "Versions"
    introduction = (
        "A published version never changes. Rolling back publishes an earlier one again, "
        "as a new version, and leaves the draft as it is."
    )
    change_form_template = "admin/policy/version.html"
    list_display = ["version", "standing", "changed", "comment", "published_by", "published_at"]
    list_per_page = 20
    fields = ["number"]

    def version(self, version: PolicyVersion) -> str:
        return f"Version {version.number}"

    @admin.display(description="What changed")
    def changed(self, version: PolicyVersion) -> str:
        return one_line(", ".join(row.label for row in _diff(version)), 90) or "Nothing"

    @admin.display(description="Status")
    def standing(self, version: PolicyVersion) -> str:
        active = policies.active_version()
        if version == active:
            return "In force"
        # To its page, which shows what rolling back would change.
        url = reverse("admin:approvals_policyversion_change", args=[version.number])
        return format_html(
            '<a class="button" href="{}">Roll back to version {}…</a>', url, version.pk
        )

    def get_queryset(self, request: HttpRequest) -> Any:
        policies.active_version()  # a new site has none until it is asked
        return super().get_queryset(request)

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        version, active = context["original"], policies.active_version()
        context |= {
            "title": f"Version {version.number}",
            "subtitle": None,
            "rows": _diff(version),
            "file": dump_policy(version.policy),
        }
        if version != active:
            now, then = entries_of(active.policy), entries_of(version.policy)
            context["undone"] = diff_rows(now, then, lambda _: "")
            context |= incident_context(version.policy)
        return super().render_change_form(request, context, *args, **kw)

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(require_POST(self.roll_back))
        route = path("<int:number>/roll-back-from/<int:active>/", view, name="roll_back")
        return [route, *super().get_urls()]

    def roll_back(self, request: HttpRequest, number: int, active: int) -> HttpResponse:
        earlier = get_object_or_404(PolicyVersion, number=number)
        if not was_warned_of(request, incident_context(earlier.policy)["regressions"]):
            messages.error(request, f"Nothing was rolled back. {UNWARNED}")
            return redirect("admin:approvals_policyversion_change", number)
        try:
            version = policy_changes.roll_back(earlier, admin_of(request), replacing=active)
        except Conflict as conflict:
            messages.error(request, str(conflict))
        except InvalidPolicy as invalid:
            causes = " ".join(explain(invalid.problems, entries_of(earlier.policy)))
            messages.error(request, f"Version {number} cannot be published again. {causes}")
        else:
            if not isinstance(version, PolicyVersion):
                return after_submitting(request, version)
            messages.success(request, f"Rolled back to version {number}, as version {version.pk}.")
        return redirect("admin:approvals_policyversion_changelist")


def _diff(version: PolicyVersion) -> list[DiffRow]:
    """From the version before, or for the first one from the defaults."""
    before = PolicyVersion.objects.filter(number=version.number - 1).first()
    return diff_rows(
        entries_of(before.policy if before else Policy()),
        entries_of(version.policy),
        lambda key: version.authors.get(key, version.published_by),
    )
