"""A suggested change to the policy. It goes into the draft, and a person publishes it."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from approvals.core import drafts
from approvals.core.errors import Conflict
from approvals.models import Action, User
from approvals.policy import evaluator
from approvals.policy.assessment import Assessment, Context
from approvals.policy.document import Policy
from approvals.policy.entries import Entries, document_of
from approvals.policy.rows import Rule
from approvals.policy.validation import InvalidPolicy, problems_in
from approvals.values.changes import same
from approvals.values.text import one_line

LONGEST_NAME = 150


@dataclass(frozen=True)
class Change:
    key: str  # of an entry in the policy
    value: Any
    words: str

    def applied_to(self, entries: Entries) -> Policy:
        return policy_of({**entries, self.key: self.value})


def policy_of(entries: Entries) -> Policy:
    try:
        return Policy.model_validate(document_of(entries))
    except ValidationError as error:
        raise _refusal(InvalidPolicy(problems_in(error))) from None


def add_to_draft(user: User, draft: drafts.Draft, change: Change) -> None:
    if change.key in draft.changes and not same(change.value, draft.entries[change.key]):
        raise Conflict(
            f"The draft already has another change to {change.key}, by "
            f"{draft.author_of(change.key)}. Publish or drop that one first."
        )
    try:
        drafts.edit(user, draft.entries, {change.key: change.value})
    except InvalidPolicy as invalid:
        raise _refusal(invalid) from None


def rule_key(purpose: str, agent: str, tool: str) -> str:
    name = f"{purpose}-{'.'.join(filter(None, [agent, tool]))}"
    if name != (short := one_line(name, LONGEST_NAME - 9)) or not name.isprintable():
        digest = hashlib.sha256(ascii(name).encode()).hexdigest()[:8]
        name = f"{''.join(filter(str.isprintable, short))}-{digest}"
    return f"rules.{name}"


def rule_for(
    purpose: str, agent: str, tool: str, words: str, also: str = "", **rule: Any
) -> Change:
    """A rule about one agent's tool. Either name may be empty. `also` is a further condition."""
    names = {"agent": agent, "tool": tool}
    tests = [f"{k} == {json.dumps(v, ensure_ascii=False)}" for k, v in names.items() if v]
    written = Rule(name=purpose, when=" && ".join(filter(None, [*tests, also])), **rule)
    # As a published policy stores it, so that the draft can tell when it is in force.
    value = written.model_dump(mode="json", exclude={"name"}, exclude_defaults=True)
    return Change(rule_key(purpose, agent, tool), value, words)


def reassess(policy: Policy, action: Action, context: Context | None = None) -> Assessment:
    """Under another policy, and otherwise as things stood at the time."""
    then = replace(action.assessment.context, grant=None)
    return evaluator.assess(policy, action.call, context or then)


def _refusal(invalid: InvalidPolicy) -> Conflict:
    return Conflict(f"The draft cannot take this change. {invalid.problems[0].cause}")
