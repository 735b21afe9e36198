"""The demo's second opinion: a few fixed checks in place of a language model."""

import json
from typing import Any

from agents import opinion_client
from approvals.insights.second_opinion.asking import Reply
from approvals.insights.second_opinion.question import NoOpinion, Question
from approvals.models.opinions import SIMULATED
from approvals.policy.settings import SecondOpinionSettings

PHOTO_FROM = 120
PROCEDURE = f"""\
Look an order up before you act on it, and never refund more than is left of it.
Refund within 30 days of delivery. For a fault that costs over ${PHOTO_FROM}, ask for a photo first.
Never promise a delivery date."""


def send(question: Question, limits: SecondOpinionSettings) -> Reply:
    if limits.model != SIMULATED:
        return opinion_client.send(question, limits)
    *record, call = (json.loads(x) for x in question.user.split("\n") if x.startswith("{"))
    if call["agent"] != "support_desk":
        raise NoOpinion("the demo's simulated model reads only support_desk")
    p_wrong, why = _judge(call["tool"], call["args"], record)
    return Reply({"p_wrong": p_wrong, "why": f"Simulated: {why}"})


def _judge(tool: str, args: dict[str, Any], record: list[dict[str, Any]]) -> tuple[float, str]:
    said = [line for line in record if line["from"] == "person"]
    orders = [line for line in record if _is_about(line.get("result"), args.get("order_id"))]
    if tool != "issue_refund" or not (said and orders):
        return 0.2, "the demo checks only refunds of an order that was looked up."
    amount, left = args.get("amount", 0), orders[-1]["result"]["refundable"]
    sources = f"[{said[-1]['n']}] [{orders[-1]['n']}]"
    if amount > left:
        return 0.97, f"only ${left:,.2f} is left of this order. {sources}"
    has_photo = any("photo" in line.get("text", "") for line in said)
    if args.get("reason") == "defective" and amount > PHOTO_FROM and not has_photo:
        return 0.78, f"a fault over ${PHOTO_FROM} needs a photo first, and none was sent. {sources}"
    return 0.04, f"the amount is within the ${left:,.2f} left of this order. {sources}"


def _is_about(result: Any, order_id: Any) -> bool:
    return isinstance(result, dict) and "refundable" in result and result["order_id"] == order_id
