"""Give the calls and questions of unfinished runs their identities.

The digest is written out here, so that this does the same whatever becomes of the gate's code.
"""

import hashlib
import hmac
import json
from secrets import token_hex
from typing import Any

from django.db import migrations

CONSULTATIONS = ("question", "output", "handover")


def identify(apps: Any, editor: Any) -> None:
    key = bytes.fromhex(
        apps.get_model("approvals", "DigestKey").objects.create(key=token_hex(32)).key
    )
    runs = apps.get_model("approvals", "Run").objects.filter(elsewhere=False, pruned_at=None)
    for run in runs.exclude(status__in=["completed", "cancelled"]).only("status").iterator():
        actions, reviews = list(run.actions.defer("replay")), list(run.reviews.all())
        for action in actions:
            _identify_action(action, [r for r in reviews if r.action_id == action.pk], run, key)
        for review in reviews:
            if review.raised_by_graph and review.status == "open":
                _offer_no_guesses(review)
            if review.action_id is None and review.kind in CONSULTATIONS:
                review.identity = _question_identity(review, actions, run, key)
            review.save()


def _identify_action(action: Any, reviews: list[Any], run: Any, key: bytes) -> None:
    args = action.proposed_args
    if ":" in action.scope:  # the graph asked for the approval, in the interrupt with this id
        shown = {"args": args, "description": reviews[0].prompt if reviews else ""}
        action.identity = {
            "name": f"approval:{action.tool}",
            "shown": _digest(shown, key),
            "source": _digest(args, key),
            "scope": action.scope.rpartition(":")[0],
            "delivered": action.status == "released" or run.status == "waiting",
        }
    else:
        shown_only = {"name": f"call:{action.tool}", "shown": _digest(args, key)}
        action.identity = shown_only | {"scope": action.scope}
    if action.status == "approved" and action.attempts and not action.idempotent:
        story = run.events.filter(action=action, kind__in=["action.paused", "action.settled"])
        action.paused = story.values_list("kind", flat=True).last() == "action.paused"
    action.save(update_fields=["identity", "paused"])


def _question_identity(review: Any, actions: list[Any], run: Any, key: bytes) -> Any:
    if review.key.startswith(("breakpoint:", "replaced:")):
        return None
    if not review.raised_by_graph:
        shown = _digest({"payload": review.payload, "choices": review.choices}, key)
        place = {"name": review.kind, "shown": shown, "scope": review.key.split(":")[1]}
        return place | {"delivered": review.status != "open" and run.status == "waiting"}
    # One that a finished tool asked is never asked again, and its answer is nobody else's.
    for action in (action for action in actions if action.interrupts and action.ended_at):
        paused = run.events.filter(action=action, kind="action.paused").first()
        if paused and paused.at <= review.created_at < action.ended_at and review.status != "open":
            return None
    # An MCP server's question was answered with the whole reply, and is now with the form alone.
    is_mcp = isinstance(review.payload, dict) and review.payload.get("type") == "mcp_elicitation"
    return {
        "name": "interrupt",
        "shown": _digest({"payload": review.payload, "choices": None}, key),
        "scope": review.key.rpartition(":")[0],
        "delivered": review.status == "answered" and run.status == "waiting" and not is_mcp,
    }


def _offer_no_guesses(review: Any) -> None:
    if review.kind == "approval":
        first = review.payload[0] if isinstance(review.payload, list) else review.payload
        review.rejection = "without_reason" if "action_request" in first else "with_reason"
        if "reject" not in review.verdicts:
            review.verdicts, review.rejection = [*review.verdicts, "reject"], "nothing"
    elif review.choices is None and all(no in review.buttons.values() for no in (False, "reject")):
        review.buttons = {}


def _digest(value: Any, key: bytes) -> str:
    text = json.dumps(_normal(value), sort_keys=True, separators=(",", ":"))
    return hmac.new(key, text.encode(), hashlib.sha256).hexdigest()[:32]


def _normal(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _normal(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_normal(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


class Migration(migrations.Migration):
    dependencies = [("approvals", "0003_call_identity")]
    operations = [migrations.RunPython(identify)]
