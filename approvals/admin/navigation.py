"""The admin's pages by task, for the index and the sidebar."""

from collections import Counter
from dataclasses import dataclass

from django.http import HttpRequest
from django.urls import reverse

from approvals.admin.policy.tools import tool_rows
from approvals.core.drafts import Draft
from approvals.models import Destination
from approvals.values.text import counted

_TASKS = {
    "Say when agents stop": [
        ("policy_settings", "Thresholds and limits", "The lines between tiers, caps and packs."),
        ("policy_tools", "Tools", "What each tool costs, and whether it can be undone."),
        ("policy_mcp_servers", "MCP servers", "Accept their tools' facts, and see changes."),
        ("policy_rules", "Rules", "Exceptions, such as two approvers for a large refund."),
        ("policy_agents", "Agents", "Each one's groups, accounts, procedure and buttons."),
        ("policy_second_opinion", "Second opinion", "A model reads each held action first."),
    ],
    "Check and publish": [
        ("policy_try", "Try an action", "See its tier and reasons before anything changes."),
        ("policy_draft", "Draft", "Compare it with the policy in force, then publish."),
        ("policy_proposals", "Proposals", "What waits for a second admin to agree."),
        ("approvals_policyversion_changelist", "Versions", "Who changed what. Roll back here."),
    ],
    "Step in": [
        ("approvals_killswitch_changelist", "Kill switches", "Stop all agents, one, or a tool."),
        ("approvals_trust_changelist", "Autonomy levels", "See how each was earned, or pin it."),
    ],
    "Set up the team": [
        ("approvals_user_changelist", "Users", "Roles, passwords and deactivation."),
        ("auth_group_changelist", "Groups", "Teams, their members and their working hours."),
        ("sign_in", "Signing in", "Single sign-on, second factors and leavers."),
        ("approvals_providergroup_changelist", "Provider groups", "Who gets which role at login."),
        ("approvals_apitoken_changelist", "API tokens", "Issue and revoke."),
        ("approvals_savedreason_changelist", "Saved reasons", "Ready-made reasons to reject."),
    ],
    "Send notifications": [
        ("approvals_channel_changelist", "Channels", "Slack, Teams and the like, by group."),
        ("slack", "Slack", "Let people decide in the message."),
        ("approvals_webhook_changelist", "Webhooks", "Signed events for your other systems."),
        ("approvals_delivery_changelist", "Deliveries", "What was sent or failed. Resend here."),
    ],
    "Look back": [
        ("approvals_action_changelist", "Actions", "Every tool call, with its assessment."),
        ("approvals_decision_changelist", "Decisions", "What reviewers said."),
        ("approvals_auditevent_changelist", "Audit events", "Every change, and who made it."),
    ],
}


@dataclass(frozen=True)
class Link:
    url: str
    label: str
    purpose: str
    is_current: bool
    badge: str


def navigation(request: HttpRequest, draft: Draft, proposals: int) -> dict[str, list[Link]]:
    tools = tool_rows(draft)
    unknown, changed = sum(t.is_unknown for t in tools), sum(t.has_changed for t in tools)
    badges = {
        "policy_tools": f"{unknown} unknown" if unknown else "",
        "policy_mcp_servers": f"{changed} changed" if changed else "",
        "policy_draft": counted(len(draft.changes), "change") if draft.changes else "",
        "policy_proposals": f"{proposals} waiting" if proposals else "",
    }
    switched_off = Destination.objects.exclude(why_off="").values_list("medium", flat=True)
    for medium, count in Counter(switched_off).items():
        badges[f"approvals_{medium}_changelist"] = f"{count} switched off"

    def link(name: str, label: str, purpose: str) -> Link:
        url = reverse(f"admin:{name}")
        return Link(url, label, purpose, request.path.startswith(url), badges.get(name, ""))

    return {task: [link(*page) for page in pages] for task, pages in _TASKS.items()}
