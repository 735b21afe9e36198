"""What was known before a stored action was proposed."""

from collections.abc import Iterator
from typing import Any

from approvals.core.policies import any_secret_names
from approvals.core.runs.steps import state_at
from approvals.core.secrets import of_session
from approvals.insights.second_opinion.question import (
    LONGEST,
    Entry,
    Question,
    TooLong,
    as_data,
    call_fields,
    entries_in,
    question_about,
    result_label,
)
from approvals.models import Action, ActionStatus, Run
from approvals.policy.document import Policy
from approvals.values.attachments import without_base64
from approvals.values.conversation import Message, briefs_in, conversation_in
from approvals.values.secrets import Secrets
from approvals.values.text import as_text


def question_on(action: Action, policy: Policy, subgraph_state: Any = None) -> Question:
    """From stored rows, which hold references where there were secrets."""
    run = Run.objects.defer("input").get(pk=action.run_id)
    steps = run.steps.filter(created_at__lte=action.created_at).order_by("-number")
    step = steps.values_list("number", flat=True).first()
    outer = {} if step is None else state_at(run, step)
    messages, said = conversation_in(outer), entries_in(outer)
    if subgraph_state is not None:  # the review's page shows this one, and the run's its parent's
        inner = conversation_in(subgraph_state)
        is_shared = bool(messages) and inner[: len(messages)] == messages
        parents = entries_in(outer, run=str(run.pk))[len(messages) if is_shared else 0 :]
        said, briefs = [*parents, *entries_in(subgraph_state)], briefs_in(subgraph_state, outer)
        for entry in said[len(parents) :]:
            if entry.fields["from"] == "person" and entry.fields.get("text") in briefs:
                entry.fields["from"], entry.source["label"] = "main agent", "The main agent's brief"
        messages = inner if is_shared else [*messages, *inner]
    record = [*said, *_earlier_calls(action, messages, policy)]
    who = (action.agent, action.on_behalf_of)
    call = call_fields(*who, action.created_at, action.tool, action.proposed_args)
    known = of_session(action.session).entries if run.elsewhere else []
    procedure, names = policy.agent(action.agent).procedure, any_secret_names(action.agent, policy)
    return question_about(call, record, procedure, Secrets([*run.secrets.entries, *known]), names)


def _earlier_calls(action: Action, messages: list[Message], policy: Policy) -> Iterator[Entry]:
    """Those of its session that the conversation does not show."""
    if not action.has_own_session:
        return
    answered = {message.call_id for message in messages if message.role == "tool"}
    told = [call for m in messages for call in m.calls if str(call.get("id")) in answered]
    shown: dict[str, list[Any]] = {}
    for call in told:
        shown.setdefault(str(call.get("name")), []).append(call.get("args"))
    earlier = Action.objects.filter(session=action.session, created_at__lt=action.created_at)
    length = 0
    for other in earlier.defer("replay").iterator(100):
        if _take_match(shown.get(other.tool, []), other.proposed_args):
            continue
        if not policy.may_be_quoted(other.agent, to_team_of=action.agent):
            continue  # the opinion could repeat it
        fields = {"from": "tool", "tool": other.tool} | _outcome(other, action)
        if (length := length + len(as_text(fields))) > LONGEST:
            raise TooLong
        place = {"action": str(other.pk), "run": str(other.run_id)}
        yield Entry(fields, {"label": result_label(other.tool), **place})


def _take_match(candidates: list[Any], args: dict[str, Any]) -> bool:
    """A model's arguments lack the defaults that the action's have."""
    for index, given in enumerate(candidates):
        if isinstance(given, dict) and args | given == args:
            del candidates[index]
            return True
    return False


def _outcome(other: Action, action: Action) -> dict[str, Any]:
    if other.ended_at is None or other.ended_at > action.created_at:
        return {"args": other.proposed_args, "status": "proposed, and not finished"}
    told = {"args": other.args, "status": other.status}
    if other.status in (ActionStatus.SUCCEEDED, ActionStatus.ANSWERED):
        return told | {"result": without_base64(as_data(other.result))}
    return told | {"reason": other.reason}
