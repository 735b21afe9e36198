from collections.abc import Callable
from typing import Any

from django.contrib.admin import AdminSite
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import Group
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.utils.decorators import method_decorator

from approvals import models
from approvals.accounts import staffing
from approvals.admin import (
    accounts,
    autonomy,
    controls,
    deliveries,
    destinations,
    groups,
    records,
    signing_in,
    slack,
    versions,
)
from approvals.admin.navigation import navigation
from approvals.admin.policy import backtesting, editing, mcp_servers, proposals, publishing, trying
from approvals.core.drafts import current_draft
from approvals.core.errors import Forbidden

PAGES = {
    models.PolicyVersion: versions.VersionAdmin,
    models.KillSwitch: controls.KillSwitchAdmin,
    models.SavedReason: controls.SavedReasonAdmin,
    models.Trust: autonomy.AutonomyAdmin,
    models.User: accounts.UserAdmin,
    Group: groups.GroupAdmin,
    models.ProviderGroup: signing_in.MappingAdmin,
    models.ApiToken: accounts.TokenAdmin,
    models.Channel: destinations.ChannelAdmin,
    models.Webhook: destinations.WebhookAdmin,
    models.Delivery: deliveries.DeliveryAdmin,
    models.Action: records.ActionAdmin,
    models.Decision: records.DecisionAdmin,
    models.AuditEvent: records.AuditEventAdmin,
}
ROUTES: list[tuple[str, Callable[..., HttpResponse], str]] = [
    ("policy/settings/", editing.settings, "policy_settings"),
    ("policy/tools/", editing.tools, "policy_tools"),
    ("policy/tools/edit/", editing.tool, "policy_tool"),
    ("policy/mcp/", mcp_servers.servers, "policy_mcp_servers"),
    ("policy/mcp/<int:pk>/", mcp_servers.tool, "policy_mcp_tool"),
    ("policy/rules/", editing.rules, "policy_rules"),
    ("policy/rules/edit/", editing.rule, "policy_rule"),
    ("policy/agents/", editing.agents, "policy_agents"),
    ("policy/agents/edit/", editing.agent, "policy_agent"),
    ("policy/second-opinion/", editing.second_opinion, "policy_second_opinion"),
    ("policy/try/", trying.try_action, "policy_try"),
    ("policy/draft/", publishing.draft, "policy_draft"),
    ("policy/draft/backtest/", backtesting.progress, "policy_backtest"),
    ("policy/proposals/", proposals.proposals, "policy_proposals"),
    ("policy/proposals/<int:pk>/", proposals.settle, "policy_proposal"),
    ("sign-in/", signing_in.sign_in, "sign_in"),
    ("sign-in/scim-token/", signing_in.scim_token, "scim_token"),
    ("slack/", slack.slack, "slack"),
]


class Site(AdminSite):
    site_header = site_title = "HITL Review admin"
    index_title = "What do you want to do?"

    def __init__(self) -> None:
        super().__init__()
        for model, page in PAGES.items():
            self.register(model, page)

    def get_urls(self) -> list[Any]:
        ours = [path(route, self.admin_view(view), name=name) for route, view, name in ROUTES]
        return ours + super().get_urls()

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        draft = current_draft()
        return super().each_context(request) | {
            "draft": draft,
            "proposals_waiting": (waiting := models.PolicyProposal.objects.count()),
            "all_stopped": models.KillSwitch.objects.on_everything().exists(),
            "navigation": navigation(request, draft, waiting),
        }

    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return super().index(request, {"stuck": staffing.stuck_reviews()})

    @method_decorator(login_not_required)
    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if self.has_permission(request):
            return redirect("admin:index")
        if request.user.is_authenticated:
            raise Forbidden("Only an admin can change the policy and users.")
        return redirect_to_login(request.GET.get("next") or reverse("admin:index"))

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> Any:
        return redirect("admin:index")

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        """Django's own page would leave no audit event."""
        return redirect("admin:approvals_user_change", request.user.pk)
