"""Names of tools, agents and accounts that do not reach what was meant."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from approvals.policy.cel.evaluation import may_match
from approvals.policy.cel.syntax import texts_compared_with
from approvals.policy.document import Policy
from approvals.policy.rows import Rule
from approvals.policy.validation import KnownTool, Problem, with_listed
from approvals.policy.vocabulary import fold
from approvals.policy.warnings.rules import tools_covered
from approvals.policy.warnings.site import Site


def warnings_on_names(policy: Policy, site: Site, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    yield from _unknown_names(policy, site, tools)
    yield from _unknown_agents(policy, site)
    yield from _shared_with_servers(policy, site)
    yield from _unknown_accounts(policy, site)
    yield from missing_accounts(policy, site)
    yield from _accounts_shut_out(policy, site)


def _unknown_names(policy: Policy, site: Site, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    names = {tool.name for tool in site.tools}
    keys = names | {f"{tool.agent}.{tool.name}" for tool in site.tools}
    agents = {fold(name) for name in (*site.agents, *policy.agents, *(t.agent for t in tools))}
    for key in policy.tools:  # one that is merely new is how a tool elsewhere is described
        if meant := _nearest(key, keys):
            yield Problem(("tools", key), f"No agent has a tool {key}.{meant}")
    for index, rule in enumerate(policy.rules):
        path = ("rules", index, "when")
        tool_names, agent_names = (texts_compared_with(rule.when, n) for n in ("tool", "agent"))
        for name in sorted(tool_names - names - {t.name for t in tools if t.name not in keys}):
            if name in keys:  # in a rule, a tool's name never has its agent's before it
                meant = name.rpartition(".")[2]
                yield Problem(path, f"No agent has a tool {name}. Did you mean {meant}?")
            elif name not in policy.tools:
                yield Problem(path, f"No agent has a tool {name}.{_nearest(name, names)}")
        for name in sorted(name for name in agent_names if fold(name) not in agents):
            yield Problem(path, f"There is no agent {name}.{_nearest(name, agents)}")
        is_of_known = tool_names and tool_names <= names and set(map(fold, agent_names)) <= agents
        if is_of_known and not tools_covered(policy, rule, with_listed(policy, tools)):
            yield Problem(path, "No call of any known tool can match this.")


def _unknown_agents(policy: Policy, site: Site) -> Iterator[Problem]:
    """One that is merely new may run elsewhere, but only a graph here has `policy_decides`."""
    known = {fold(name) for name in site.agents}
    named = known | {fold(name) for name in site.in_force.agents}
    for name, entry in policy.agents.items():
        meant = _nearest(fold(name), named)
        if entry.policy_decides and known and fold(name) not in known:
            cause = f"There is no agent {name}, so this gates no tool.{_nearest(fold(name), known)}"
            yield Problem(("agents", name, "policy_decides"), cause)
        elif entry.groups and meant:
            cause = f"There is no agent {name}, so this hides nothing.{meant}"
            yield Problem(("agents", name, "groups"), cause)
        elif meant:
            yield Problem(("agents", name), f"There is no agent {name}.{meant}")


def _is_undeclared(tool: KnownTool, site: Site) -> bool:
    """A graph's tool that only the policy can describe, such as a file tool of Deep Agents."""
    return tool.agent in site.graphs and tool.declared is None


def _shared_with_servers(policy: Policy, site: Site) -> Iterator[Problem]:
    others = {tool.name: tool.agent for tool in site.tools if _is_undeclared(tool, site)}
    for tool in site.tools:
        is_shared = tool.agent in site.mcp_servers and tool.name in others
        if is_shared and tool.name in policy.tools and not policy.own_entry(tool.agent, tool.name):
            cause = (
                f"Both {others[tool.name]} and the MCP server {tool.agent} have this tool. Write "
                f"{others[tool.name]}.{tool.name} or {tool.agent}.{tool.name} to say which is "
                "meant. Until then, no call to the server runs alone."
            )
            yield Problem(("tools", tool.name), cause)


def _unknown_accounts(policy: Policy, site: Site) -> Iterator[Problem]:
    for agent, entry in policy.agents.items():
        for name in (n for n in entry.accounts if fold(n) not in map(fold, site.accounts)):
            yield Problem(("agents", agent, "accounts"), f"There is no account {name}.")


def missing_accounts(policy: Policy, site: Site) -> Iterator[Problem]:
    """The agents elsewhere whose own exemptions or facts need a list of accounts to apply."""
    named = {fold(name) for rule in policy.rules for name in _spared_by(rule)}
    named |= {fold(key.rpartition(".")[0]) for key in policy.tools}
    for agent, accounts in sorted(site.outside_callers.items()):
        if fold(agent) in named and not policy.agent(agent).accounts:
            cause = (
                f"{agent} lists no accounts, so calls sent to /actions under its name get none of "
                "its own exemptions or tool facts. They have been sent by "
                f"{', '.join(sorted(accounts))}. List those that may under agents.{agent}.accounts."
            )
            for account in sorted(accounts):
                if others := sorted({*site.used_by.get(account, ())} - {agent}):
                    cause += f" If you list {account}, list it for {', '.join(others)} too."
            yield Problem((), cause)


def _accounts_shut_out(policy: Policy, site: Site) -> Iterator[Problem]:
    for account, agents in sorted(site.used_by.items()):
        allowed = (
            agent for agent in sorted(agents) if not site.in_force.why_not_as(agent, account)
        )
        if lost := [agent for agent in allowed if policy.why_not_as(agent, account)]:
            cause = (
                f"{account} has used {', '.join(lost)}, and no longer may. To let it go on, list "
                "it under the accounts of each."
            )
            yield Problem((), cause)


def _spared_by(rule: Rule) -> set[str]:
    names = texts_compared_with(rule.when, "agent")
    return {n for n in names if may_match(rule.when, {"agent": n}) == rule.exempt}


def _nearest(name: str, known: set[str]) -> str:
    if name in known:
        return ""
    close = get_close_matches(name.lower(), known, 1, 0.8)
    return f" Did you mean {min(close)}?" if close else ""
