"""A person's or a command's change of policy: published, or proposed to a second admin."""

import json
from collections.abc import Callable
from typing import Any

from django.db import transaction

from approvals import audit
from approvals.core.catalog import known_tools
from approvals.core.errors import Forbidden, NotFound
from approvals.core.locks import lock_name
from approvals.core.policies import active_policy, active_version
from approvals.core.publishing import locked_version, publish
from approvals.models import (
    DraftChange,
    PolicyProposal,
    PolicyVersion,
    Role,
    User,
)
from approvals.policy.document import Policy
from approvals.policy.entries import differences, entries_of
from approvals.policy.validation import parse_policy
from approvals.policy.vocabulary import fold
from approvals.values.changes import same

Submitted = PolicyVersion | PolicyProposal


@transaction.atomic
def submit(
    policy: Policy,
    actor: audit.Actor,
    comment: str = "",
    *,
    replacing: int | None = None,
    authors: dict[str, str] | None = None,
) -> Submitted:
    """Publish it, or propose it if the policy in force asks for a second admin."""
    active = locked_version(replacing)
    if not active.policy.second_admin:
        return publish(policy, actor, comment, authors=authors)
    proposal, is_new = PolicyProposal.objects.get_or_create(
        document=json.dumps(parse_policy(policy.to_json(), known_tools()).to_json()),
        replaces=active.number,
        defaults={"comment": comment, "authors": authors or {}, "proposed_by": str(actor)},
    )
    if is_new:
        audit.record("policy.proposed", actor=actor, proposal=proposal.pk, comment=comment)
    elif isinstance(actor, User) and not why_not_agree(actor, proposal):
        return agree(proposal.pk, actor)  # two admins have asked for the very same policy
    return proposal


def outcome_of(submitted: Submitted) -> str:
    if isinstance(submitted, PolicyProposal):
        return "It is proposed, and changes nothing until a second admin agrees under Proposals."
    return f"Published version {submitted.pk}. The next action gets it."


def find_proposal(number: int) -> PolicyProposal:
    if proposal := PolicyProposal.objects.filter(pk=number).first():
        return proposal
    raise NotFound("That proposal has been published or dropped.")


def why_not_agree(user: User, proposal: PolicyProposal) -> str | None:
    if proposal.replaces != active_version().number:
        return "Another version has been published since. Drop this, and propose it anew."
    admins = User.objects.filter(role=Role.ADMIN, is_active=True)
    if proposal.proposed_by != audit.TERMINAL and not admins.filter(username=proposal.proposed_by):
        return f"{proposal.proposed_by} is no longer an admin. Drop this, and propose it anew."
    if not user.is_staff or proposal.proposed_by == user.username:
        return "You proposed this, so another admin must agree."
    return None


def waits_for(user: User) -> bool:
    return user.is_staff and any(not why_not_agree(user, p) for p in PolicyProposal.objects.all())


@transaction.atomic
def agree(number: int, user: User) -> PolicyVersion:
    before, proposal = entries_of(locked_version(None).policy), find_proposal(number)
    if refusal := why_not_agree(user, proposal):
        raise Forbidden(refusal)
    after = entries_of(proposal.policy)
    authors = {key: proposal.proposed_by for key, _, _ in differences(before, after)}
    audit.record("policy.agreed", actor=user, proposal=number, proposed_by=proposal.proposed_by)
    version = publish(proposal.policy, user, proposal.comment, authors=authors | proposal.authors)
    proposal.delete()
    for change in DraftChange.objects.all():
        if same(change.value, after.get(change.key)):
            change.delete()
    return version


@transaction.atomic
def drop(number: int, user: User) -> None:
    lock_name("policy")
    find_proposal(number).delete()
    audit.record("policy.proposal_dropped", actor=user, proposal=number)


@transaction.atomic
def change_entry(
    section: str, name: str, change: Callable[[dict[str, Any]], Any], actor: User, comment: str
) -> Submitted:
    """Submit the policy in force with one agent's or tool's entry changed."""
    lock_name("policy")
    document = active_policy().to_json()
    if section == "agents":
        name = next((written for written in document[section] if fold(written) == fold(name)), name)
    entry = document[section].get(name, {})
    document[section][name] = entry | change(entry)
    return submit(parse_policy(document, known_tools()), actor, comment)


def roll_back(to: PolicyVersion, actor: audit.Actor, *, replacing: int) -> Submitted:
    return submit(to.policy, actor, f"Rolled back to version {to.number}", replacing=replacing)
