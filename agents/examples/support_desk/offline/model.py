"""A chat model that needs no network: keyword rules over the conversation and the tool results."""

import re
from collections.abc import Callable
from typing import Any, Self
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from agents.examples.support_desk.offline import playbooks, reading
from agents.examples.support_desk.offline.case import Case, Failed, NextCall, NotDone, Rejected
from agents.examples.support_desk.offline.emails import email
from agents.examples.support_desk.offline.finding import NeedsCustomer
from agents.examples.support_desk.offline.playbooks import refund

Playbook = Callable[[Case], str]

_SMALL_TALK = r"(?:\W|hi|hello|hey|there|help|test|thanks?|you|ok|okay|great|bye)*"
_GENERAL_QUESTION = r"policy|how (?:long|do|does|can)|what(?: is|'s| are) (?:your|the)|do you"
_WANTS_EMAIL = r"e-?mail (?:me|us|the|customer|c-)|(?:send|write)( \w+){0,2} e-?mail|by e-?mail"
# The first match wins.
_PLAYBOOKS: dict[str, Playbook] = {
    r"lawyer|legal|sue\b|(?:speak|talk) (?:to|with)|manager|human": playbooks.wants_a_person,
    r"(?:close|delete|cancel)( \S+){0,2} account": playbooks.close_account,
    r"(?:change|update|new|replace)( \w+){0,2} (?:e-?mail|address|card)|moved": (
        playbooks.change_account
    ),
    r"cancel": playbooks.cancel,
    r"refund|money back|reimburs|return\b|\d+ back": refund,
    r"complain|urgent|twice|overcharg|double.charg|ticket": playbooks.complaint,
    r"suggest|feedback|typo|idea": playbooks.suggestion,
    r"where(?: is|'s| are)|status|track|when will|late\b|delay": playbooks.order_status,
}


class OfflineModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "offline-support-desk"

    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        try:
            message = AIMessage(respond(Case(messages)))
        except NextCall as wanted:
            call = {"name": wanted.tool, "args": wanted.arguments, "id": f"call_{uuid4().hex[:12]}"}
            message = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=message)])


def respond(case: Case) -> str:
    try:
        return _handle(case)
    except NeedsCustomer as need:
        return str(need)
    except NotDone as setback:
        try:
            return _recover(case, setback)
        except NotDone:
            return "I am sorry, I could not do that. Please contact us again later."


def _handle(case: Case) -> str:
    if len(case.latest) < 60 and re.fullmatch(_SMALL_TALK, case.latest, re.I):
        return playbooks.small_talk(case)
    wants_email = any(reading.says(text, _WANTS_EMAIL) for text in case.unsettled)
    reply = _choose(case, wants_email)(case)
    return email(case, reply) if wants_email else reply


def _choose(case: Case, wants_email: bool) -> Playbook:
    names_order = reading.order_ids(case.latest)
    is_personal = names_order or reading.says(case.latest, "my order")
    if not is_personal and reading.says(case.latest, _GENERAL_QUESTION):
        return playbooks.question
    # An earlier wish still stands if the latest message adds to it, rather than asks anew.
    for text in [case.latest] if "?" in case.latest else case.unsettled:
        for pattern, playbook in _PLAYBOOKS.items():
            if reading.says(text, pattern):
                return playbook
    if reason := reading.refund_reason(case.latest):
        return playbooks.order_status if reason == "not_delivered" else playbooks.offer_refund
    if wants_email or (names_order and len(case.latest.split()) <= 4):
        return playbooks.order_status
    return playbooks.beyond_me if names_order else playbooks.question


def _recover(case: Case, setback: NotDone) -> str:
    what = setback.tool.replace("_", " ")
    if isinstance(setback, Failed):
        return playbooks.hand_over(case, f"I tried to {what}, which failed: {setback.why}")
    if not isinstance(setback, Rejected):
        return f"A supervisor says: {setback.why}"
    if setback.tool == "open_ticket":
        return f"I have not opened a ticket. The reason given: {setback.why}"
    ticket = case.call(
        "open_ticket",
        subject=f"Follow up a rejected action: {what}",
        details=f"Reason: {setback.why[:4_000]}\nThe customer wrote: {case.quote()}",
        priority="low",
        customer_id=case.customer_id,
    )
    return (
        "A supervisor did not approve that, so I have asked our team to follow up with you. "
        f"Your reference is {ticket['ticket_id']}."
    )
