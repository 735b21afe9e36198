"""Rules that lower a tier, within their caps."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from approvals.policy.cel import operations
from approvals.policy.cel.evaluation import (
    Doubt,
    TurnsOnCase,
    Variables,
    matches,
    may_match,
    value_of,
)
from approvals.policy.cel.syntax import ExpressionError, Node, parse
from approvals.policy.document import Policy
from approvals.policy.facts import Call
from approvals.policy.rows import Rule
from approvals.policy.vocabulary import rank
from approvals.values.secret_search import squeezed
from approvals.values.text import period

# A card's number or an IBAN, which must not get a fresh allowance by its spaces or dashes.
_IN_GROUPS = re.compile(r"^(?=.{16})[0-9a-z]{4}(?:[ -][0-9a-z]{1,6}){2,8}$", re.MULTILINE)


@dataclass(frozen=True)
class Exemption:
    rule: Rule
    cap_key: str = ""
    error: str = ""

    def is_over_its_cap(self, cost: Decimal, spent: Mapping[str, Decimal | None]) -> bool:
        if not (self.rule.cap and self.cap_key and cost):
            return False
        used = spent.get(self.cap_key, Decimal(0))
        return used is None or used + cost > self.rule.cap.total

    def verdict(
        self, policy: Policy, agent: str, cost: Decimal, spent: Mapping[str, Decimal | None]
    ) -> tuple[bool, str]:
        """Whether it applies, and the reason either way."""
        name, cap = f"“{self.rule.name}”", self.rule.cap
        if self.error:
            return False, f"The exemption {name} does not apply, because {self.error}"
        granted = f"{'Exempt' if self.rule.then == 'auto' else 'Only a quick review'} under {name}"
        if not cost:
            return True, granted
        if cap is None:
            return False, f"The exemption {name} has no cap, so it cannot cover spending"
        if (used := spent.get(self.cap_key, Decimal(0))) is None:
            return False, f"The cap of {name} counts spend in a currency that now has no rate"
        noun, within = noun_for(cap.per) or "allowance", period(cap.within).removeprefix("1 ")
        total = policy.money(cap.total)
        standing = f"this {noun} has had {policy.money(used)} of {total} in the last {within}"
        if self._counts_other_teams(policy, agent):
            standing = f"this {noun} may have {total} in {period(cap.within)}, from all teams"
        if self.is_over_its_cap(cost, spent):
            return False, f"Over the cap of {name}: {standing}"
        return True, f"{granted}: {standing}"

    def _counts_other_teams(self, policy: Policy, agent: str) -> bool:
        others = policy.closed_to_team_of(agent)
        return any(may_match(self.rule.when, {"agent": other}) for other in others)


def matching_exemptions(policy: Policy, call: Call, variables: Variables) -> Iterator[Exemption]:
    """The most lenient first. One that nearly matches does not apply, but its cap is charged."""
    per = proven = variables
    if not policy.vouches_for(call):
        # A caller must gain neither an exemption nor a fresh allowance by the name that it sends.
        proven = {name: value for name, value in variables.items() if name != "agent"}
        per = {**variables, "agent": f"account {call.account}"}
    for rule in sorted((r for r in policy.rules if r.exempt), key=lambda rule: rank(rule.then)):
        try:
            if error := _doubt_about(rule, variables, proven):
                yield Exemption(rule, _cap_key(rule, per) if variables is proven else "", error)
            elif error is not None:
                yield Exemption(rule, _cap_key(rule, per))
        except ExpressionError as failure:
            yield Exemption(rule, error=str(failure))


def _doubt_about(rule: Rule, variables: Variables, proven: Variables) -> str | None:
    """None if the rule does not match, and empty if it surely does."""
    try:
        if not matches(rule.when, variables):
            return None
        return "" if proven is variables or matches(rule.when, proven) else None
    except TurnsOnCase as doubt:
        return str(doubt)


def subject_of(source: str, variables: Variables) -> str:
    """What a cap or a grant counts by. "c-7 " must not get a fresh allowance beside "C-7"."""
    tree = parse(source)
    parts = tree.parts if tree.op == "list" else (tree,)
    return "\n".join(_spelled(part, variables, source) for part in parts)


def _spelled(node: Node, variables: Variables, source: str) -> str:
    value: Any = value_of(node, variables, Doubt.ALL)
    if operations.kind_of(value) not in (operations.TEXT, operations.NUMBER, operations.BOOL):
        what = "empty" if value is None else operations.kind_of(value)
        raise ExpressionError(f"{source} is {what}")
    if not (spelled := str(operations.call("string", value)).strip().casefold()):
        raise ExpressionError(f"{source} is empty")
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", spelled)


def _cap_key(rule: Rule, variables: Variables) -> str:
    if rule.cap is None:
        return ""
    subject = _IN_GROUPS.sub(lambda found: squeezed(found[0]), subject_of(rule.cap.per, variables))
    named = (rule.name.casefold(), subject)
    return hashlib.sha256(ascii(named).encode()).hexdigest()[:32]


def noun_for(per: str) -> str | None:
    """`args.customer_id` counts by customer."""
    found = re.fullmatch(r"(?:args\.)?(\w+?)(?:_id)?", per.replace("on_behalf_of", "person"))
    return found[1].replace("_", " ") if found else None
