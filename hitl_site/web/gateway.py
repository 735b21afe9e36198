"""Set up the MCP gateway with the site's own checks."""

from typing import TYPE_CHECKING

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from agents.loading.manifest import list_agents
from approvals.accounts.users import user_for_token
from approvals.api.rate_limit import count_request
from approvals.core.waiting import Watcher
from approvals.integrations.mcp.servers import Server, read_servers
from approvals.models import User
from approvals.policy.vocabulary import fold
from hitl_site import environment
from hitl_site.restores.guard import check_at_start

if TYPE_CHECKING:
    from approvals.integrations.mcp.gateway import Gateway


def mcp_servers() -> list[Server]:
    if settings.HITL_MCP_SERVERS is None:
        return []
    servers = read_servers(settings.HITL_MCP_SERVERS, environment.AT_START)
    hosted = set(map(fold, list_agents()))
    for server in servers:
        if fold(server.name) in hosted:
            raise ImproperlyConfigured(
                f"HITL_MCP_SERVERS: {server.name} is also the name of an agent in langgraph.json, "
                "and the policy could not tell their tools apart. Rename one."
            )
    return servers


def load_gateway(watcher: Watcher) -> "Gateway | None":
    if not (servers := mcp_servers()):
        return None
    from approvals.integrations.mcp.gateway import Gateway  # the SDK takes a second to import

    return Gateway(servers, watcher, _account_for)


def _account_for(token: str) -> User | None:
    check_at_start()
    if user := user_for_token(token):
        count_request(token)
    return user
