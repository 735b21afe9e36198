"""Point out what looks mistaken in a policy that can be published all the same."""

from approvals.policy.document import Policy
from approvals.policy.validation import Problem, with_listed
from approvals.policy.warnings.names import warnings_on_names
from approvals.policy.warnings.people import warnings_on_people
from approvals.policy.warnings.rules import warnings_on_rules
from approvals.policy.warnings.site import Site


def find_warnings(policy: Policy, site: Site) -> list[Problem]:
    seen = {tool.name for tool in site.tools}
    tools = [t for t in with_listed(policy, site.tools) if t in site.tools or t.name not in seen]
    found = [
        *warnings_on_rules(policy, site, tools),
        *warnings_on_names(policy, site, tools),
        *warnings_on_people(policy, site, tools),
    ]
    return list(dict.fromkeys(found))
