"""Say in a sentence what an audit event records."""

import re
from typing import Any

from django.utils.text import get_text_list

from approvals import audit
from approvals.audit.entries import SUPERSEDED, WITHDRAWN, Entry
from approvals.models import ReviewKind
from approvals.values.text import label, one_line

# {who} is the actor, and {it} the action, review or run. Any other name is from the event's data.
_SENTENCES = {
    "action.proposed": "{agent} proposed {it}",
    "action.assessed": "The policy gave {it} the tier {tier}",
    "opinion.given": "{model} gave a second opinion on {it}",
    "opinion.failed": "There was no second opinion from {model} on {it}",
    "exemption.paused": "The exemption {rule} was suspended, since its model was changed",
    "exemption.suspended": "The exemption {rule} suspended itself, after {it} was found wrong",
    "exemption.resumed": "{who} resumed the exemption {rule}",
    "action.denied": "The policy denied {it}",
    "action.executing": "{it} started",
    "action.released": "{it} was released to its agent",
    "action.succeeded": "{it} succeeded",
    "action.failed": "{it} failed",
    "action.paused": "{it} paused part-way",
    "action.held": "The kill switch held {it}",
    "action.freed": "The kill switch no longer holds {it}",
    "action.cancelled": "{who} cancelled {it}",
    "action.retried": "{it} is to be tried again under the same key",
    "action.unknown": "It is not known whether {it} happened",
    "action.reported_late": "A worker that was given up on reported {it} as {status}",
    "action.report_refused": "{who} reported {it} as {status}, but it was {stored}",
    "review.opened": "A review opened for {it}",
    "review.edited": "{who} edited {it}",
    "review.approved": "{approvers} approved {it}",
    "review.rejected": "{who} rejected {it}",
    "review.answered": "{who} closed the review of {it} with an answer",
    "review.expired": "Nobody decided on {it} in time",
    "review.cancelled": "{who} cancelled the review of {it}",
    "review.reopened": "{it} went back to review. {problem}",
    "review.rerouted": "The review of {it} now needs other approvers",
    "review.tightened": "Policy version {policy_version} asks more of the review of {it}",
    "review.reminded": "A reminder fell due for {it}",
    "review.escalated": "{who} escalated {it}",
    "review.extended": "{who} extended the deadline for {it}",
    "review.claimed": "{who} assigned {it} to {assignee}",
    "review.unclaimed": "{who} ended the claim on {it}",
    "review.claim_lapsed": "The claim of {assignee} on {it} lapsed",
    "review.noted": "{who} added a note to {it}",
    "review.settings_changed": "A new policy changed how {it} is answered",
    "review.moved": "A new policy changed which groups see the review of {it}",
    "decision.lapsed": "{voter} may no longer decide, so their approval of {it} lapsed",
    "decision.withdrawn": "{who} withdrew a vote on {it}",
    "spot_check.found_right": "In a spot check afterwards, {who} found {it} right",
    "spot_check.found_wrong": "In a spot check afterwards, {who} found {it} wrong",
    "run.started": "{who} started {it}",
    "run.found": "{it} was found paused on its agent's own server",
    "run.sent": "The agent's own server got {what} of {it}",
    "run.moved_on": "{it} went on on its agent's own server, without a decision from here",
    "run.running": "A worker took up {it}",
    "run.queued": "{it} was queued",
    "run.waiting": "{it} paused",
    "run.completed": "{it} completed",
    "run.failed": "{it} failed",
    "run.recovered": "{it} was recovered after its worker had stopped",
    "run.cancelled": "{who} cancelled {it}",
    "run.retried": "{who} retried {it}",
    "run.rated": "{who} rated {it} {rating} of 5",
    "run.pruned": "{who} removed the content of {it}",
    "run.options_set": "{who} set the options of {it}",
    "incident.opened": "{who} opened incident {incident}",
    "incident.changed": "{who} changed incident {incident}",
    "policy.published": "{who} published policy version {version}",
    "policy.proposed": "{who} proposed a policy to a second admin",
    "policy.agreed": "{who} agreed to the policy that {proposed_by} had proposed",
    "policy.proposal_dropped": "{who} dropped a proposed policy",
    "draft.edited": "{who} edited the draft policy",
    "draft.discarded": "{who} discarded changes to the draft policy",
    "autonomy.pinned": "{who} set the autonomy of {person}",
    "tool.changed": "Its MCP server changed the tool {tool}",
    "tool.change_seen": "{who} saw how the tool {tool} had changed",
    "model.trained": "The model of learned risk was trained",
    "grant.given": "{who} gave grant {grant}, so that calls like {it} run alone",
    "grant.revoked": "{who} revoked grant {grant}, which let calls like {it} run alone",
    "kill_switch.engaged": "{who} stopped {scope}",
    "kill_switch.released": "{who} switched off the kill switch for {scope}",
    "user.added": "{who} added the {role} {user}",
    "user.changed": "{who} changed the user {user}",
    "user.password_set": "{who} set the password of {user}",
    "user.reset_requested": "A link to reset the password of {user} was asked for",
    "user.mail_chosen": "{who} chose which mail to get",
    "user.connected": "{user} was connected to an identity at the provider",
    "user.disconnected": "{who} disconnected {user} from the provider",
    "user.second_factor_added": "{who} added a second factor: {factor}",
    "user.second_factor_removed": "{who} removed the {factor} of {user}",
    "user.recovery_link_made": "{who} made a link that logs {user} in",
    "user.slack_linked": "{who} linked their Slack account",
    "user.slack_unlinked": "{who} unlinked the Slack account of {user}",
    "sign_in.changed": "{who} changed how people sign in",
    "sign_in.scim_token_made": "{who} made a SCIM token",
    "sign_in.scim_token_revoked": "{who} revoked the SCIM token",
    "provider_group.mapped": "{who} mapped {name} at the provider to a role and groups",
    "provider_group.removed": "{who} removed the mapping of {name}",
    "slack.connected": "{who} connected the Slack workspace {workspace}",
    "slack.disconnected": "{who} disconnected Slack",
    "group.hours_set": "{who} set the working hours of {group}: {hours}",
    "token.issued": "{who} issued a token for {user}",
    "token.revoked": "{who} revoked a token of {user}",
    "group.added": "{who} added the group {group}",
    "group.removed": "{who} removed the group {group}",
    "group.joined": "{who} added {user} to the group {group}",
    "group.left": "{who} took {user} out of the group {group}",
    "webhook.secret_replaced": "{who} replaced the signing secret of the webhook {name}",
    "webhook.old_secret_ended": "{who} ended the old signing secret of the webhook {name}",
    "webhook.switched_off": "{who} switched off the webhook {name}. {reason}",
    "channel.switched_off": "{who} switched off the channel {name}. {reason}",
    "mail.tested": "{who} sent a test mail",
    "delivery.repeated": "{who} had notifications sent again",
    "history.simulated": "The demo made up {days} days of simulated history",
    **{
        f"{medium}.{verb}": f"{{who}} {verb} the {medium} {{name}}"
        for medium in ("channel", "webhook")
        for verb in ("added", "changed", "removed", "tested")
    },
}
_WITH_NOBODY_ASKED = {
    "action.proposed": "{agent} proposed {it}, which needed no review{under}",
    "action.executing": "{it} started alone{under}",
    "action.released": "{it} was released to its agent with no review{under}",
    "action.succeeded": "{it} ran alone{under}, and succeeded",
    "action.failed": "{it} ran alone{under}, and failed",
}
_OF_A_SPOT_CHECK = {
    "review.opened": "{it} was picked for a spot check afterwards",
    "review.expired": "The spot check of {it} lapsed",
    "review.cancelled": "{who} cancelled the spot check of {it}",
}
_VOTES = {
    "approve": "{who} voted to approve {it}",
    "reject": "{who} voted to reject {it}",
    "answer": "{who} gave an answer on {it}",
    "same": "{who} said that {it} is the same as an earlier one",
    WITHDRAWN: "{who} cast a vote on {it}, and later withdrew it",
    SUPERSEDED: "{who} voted on an earlier version of {it}, which no longer counts",
}
_ACTORS = {audit.SYSTEM: "The site", audit.TERMINAL: "The command line"}


def sentence(entry: Entry) -> str:
    event, who = entry.event, _ACTORS.get(entry.event.actor, entry.event.actor)
    words = {name: one_line(value, 150) for name, value in entry.data.items()} | {
        "who": who,
        "it": _subject(entry),
        "agent": event.run.agent if event.run else "",
        "approvers": get_text_list(entry.approvers_then, "and") or who,
        "under": _under_a_grant(entry),
    }
    try:
        return (_template(entry) or "").format_map(words) or _of_any_kind(entry, who)
    except KeyError:  # another release sealed other data
        return _of_any_kind(entry, who)


def _template(entry: Entry) -> str | None:
    kind, record, review = entry.kind, entry.record, entry.review
    if kind == "decision.made":
        return _VOTES.get(entry.verdict)
    if kind == "review.approved" and entry.is_of_earlier_version:
        return "An approval of {it} by {approvers} was later set aside"
    if kind == "review.edited" and record:
        return "{who} made an edit, which left {it}"
    if kind == "action.settled":
        happened = entry.event.data["happened"]
        return "{who} said that {it} " + ("happened" if happened else "did not happen")
    if review and review.is_spot_check and kind in _OF_A_SPOT_CHECK:
        return _OF_A_SPOT_CHECK[kind]
    if record and record.needed_nobody and kind in _WITH_NOBODY_ASKED:
        return _WITH_NOBODY_ASKED[kind]
    is_approval = review is not None and review.kind == ReviewKind.APPROVAL
    if kind == "review.opened" and is_approval and record and record.was_called_back:
        return "{it} was to run alone, and went to review before it started"
    if kind == "grant.given":
        return _SENTENCES[kind] + _reach_of_grant(entry.event.data)
    return _SENTENCES.get(kind)


def _reach_of_grant(data: dict[str, Any]) -> str:
    has_total = re.search("[1-9]", data["up_to"])  # one for calls that cost nothing has none
    in_run = " in the same run or session" if data["for_its_run"] else ""
    return in_run + (", up to {up_to} in all" if has_total else "")


def _under_a_grant(entry: Entry) -> str:
    record = entry.record
    if record is None or not record.granted_by:
        return ""
    return f" under {record.granted_by}'s grant {record.action.grant_id}"


def _subject(entry: Entry) -> str:
    record, review, run = entry.record, entry.review, entry.event.run
    if record is None:
        of_run = str(run) if run else ""
        return f"the {review.get_kind_display().lower()} in {of_run}" if review else of_run
    action, money = record.action, record.money_at(entry.event)
    name = label(action.tool)
    if money and money.amount:
        name += f" for {action.shown_cost if money == action.money else money}"
    return review.rules.in_audit_log.format(name) if review else name


def _of_any_kind(entry: Entry, who: str) -> str:
    """`saved_reason.added` reads as `dana: saved reason added`."""
    what = entry.kind.replace(".", " ").replace("_", " ")
    return f"{who}: {what}" + (f", on {subject}" if (subject := _subject(entry)) else "")
