"""Rules that lower a tier, within their caps."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from approvals.policy import expressions
from approvals.policy.document import Cap, Policy, Rule
from approvals.policy.vocabulary import rank
from approvals.values.text import as_text, dollars, period


@dataclass(frozen=True)
class Exemption:
    rule: Rule
    cap_key: str = ""
    error: str = ""

    def verdict(self, cost: Decimal, spent: Mapping[str, Decimal]) -> tuple[bool, str]:
        """Whether it applies, and the reason either way."""
        name, cap = f"“{self.rule.name}”", self.rule.cap
        if self.error:
            return False, f"The exemption {name} does not apply, because {self.error}"
        granted = f"{'Exempt' if self.rule.then == 'auto' else 'Only a quick review'} under {name}"
        if not cost:
            return True, granted
        if cap is None:
            return False, f"The exemption {name} has no cap, so it cannot cover spending"
        used = spent.get(self.cap_key, Decimal(0))
        standing = (
            f"{_subject(cap)} has had {dollars(used)} of {dollars(cap.total)} "
            f"in the last {period(cap.within).removeprefix('1 ')}"
        )
        if used + cost > cap.total:
            return False, f"Over the cap of {name}: {standing}"
        return True, f"{granted}: {standing}"


def matching_exemptions(policy: Policy, variables: Mapping[str, Any]) -> Iterator[Exemption]:
    """The most lenient first."""
    for rule in sorted(policy.rules, key=lambda rule: rank(rule.then)):
        try:
            if rule.exempt and expressions.matches(rule.when, variables):
                yield Exemption(rule, _cap_key(rule, variables))
        except expressions.ExpressionError as error:
            yield Exemption(rule, error=str(error))


def _cap_key(rule: Rule, variables: Mapping[str, Any]) -> str:
    if rule.cap is None:
        return ""
    subject = expressions.evaluate(rule.cap.per, variables)
    if isinstance(subject, float) and subject.is_integer():
        subject = int(subject)
    # "c-7 " must not get a fresh allowance beside "C-7".
    spelled = as_text(subject).strip().casefold()
    if subject is None or not spelled:
        raise expressions.ExpressionError(f"{rule.cap.per} is empty")
    return hashlib.sha256(ascii((rule.name.casefold(), spelled)).encode()).hexdigest()[:32]


def _subject(cap: Cap) -> str:
    found = re.fullmatch(r"(?:args\.)?(\w+?)(?:_id)?", cap.per.replace("on_behalf_of", "person"))
    return f"this {found[1].replace('_', ' ')}" if found else "this allowance"
