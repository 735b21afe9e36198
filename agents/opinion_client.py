"""Put a question to the second opinion's model, through LangChain."""

import asyncio
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.runnables import Runnable
from langsmith import tracing_context
from openai import ContentFilterFinishReasonError, LengthFinishReasonError

from agents.event_loop import run_async
from approvals.insights.second_opinion.asking import Reply
from approvals.insights.second_opinion.question import SCHEMA, NoOpinion, Question
from approvals.policy.settings import SecondOpinionSettings
from approvals.values.text import one_line, period


def send(question: Question, limits: SecondOpinionSettings) -> Reply:
    assert limits.model
    try:
        # With no retries, a request that the daily limit counts is one request.
        model = init_chat_model(limits.model, max_retries=0)
        asker = model.with_structured_output(SCHEMA, include_raw=True)
    except Exception as error:  # each provider has its own error for a missing key
        cause = one_line(str(error), 200).rstrip(".")
        raise NoOpinion(f"{limits.model} cannot be used: {cause}") from None
    try:
        raw = run_async(_within(limits.timeout.total_seconds(), asker, question))["raw"]
    except TimeoutError:
        raise NoOpinion(f"the model did not answer within {period(limits.timeout)}") from None
    except (LengthFinishReasonError, ContentFilterFinishReasonError):
        raise NoOpinion("the model's answer was cut short") from None
    except Exception as error:
        # Not its message, which may quote the key or the conversation.
        status = getattr(error, "status_code", None)
        cause = f"HTTP {status}" if status else type(error).__name__
        raise NoOpinion(f"the request to the model failed ({cause})") from None
    usage = raw.usage_metadata or {}
    # LangChain's own parser would finish broken JSON, or pick some out of prose.
    content = raw.tool_calls[0]["args"] if len(raw.tool_calls) == 1 else str(raw.text)
    return Reply(content, usage.get("input_tokens", 0), usage.get("output_tokens", 0))


async def _within(seconds: float, asker: Runnable[Any, Any], question: Question) -> Any:
    """A client's own timeout starts again with every byte."""
    with tracing_context(enabled=False):  # the conversation goes to the model and nowhere else
        async with asyncio.timeout(seconds):
            return await asker.ainvoke([("system", question.system), ("user", question.user)])
