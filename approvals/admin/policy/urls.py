from collections.abc import Callable

from django.http import HttpResponse

from approvals.admin.policy import backtesting, editing, publishing, trying

ROUTES: list[tuple[str, Callable[..., HttpResponse], str]] = [
    ("policy/settings/", editing.settings, "policy_settings"),
    ("policy/tools/", editing.tools, "policy_tools"),
    ("policy/tools/edit/", editing.tool, "policy_tool"),
    ("policy/rules/", editing.rules, "policy_rules"),
    ("policy/rules/edit/", editing.rule, "policy_rule"),
    ("policy/agents/", editing.agents, "policy_agents"),
    ("policy/agents/edit/", editing.agent, "policy_agent"),
    ("policy/try/", trying.try_action, "policy_try"),
    ("policy/draft/", publishing.draft, "policy_draft"),
    ("policy/draft/backtest/", backtesting.progress, "policy_backtest"),
]
