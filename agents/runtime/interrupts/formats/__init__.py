"""One module for each way of asking that a graph's `interrupt()` may use.

A format has `read` and `reply` (see `base.Format`). `question` takes whatever the others do not.
Those for approvals also have the reverse, `ask` and `outcome_in`, for clients of `/langgraph`.
"""

from typing import Any

from agents.runtime.interrupts.formats import (
    agent_inbox,
    langchain_batched,
    langchain_per_call,
    mcp_elicitation,
    question,
)
from agents.runtime.interrupts.formats.base import Format, Item

_FORMATS: list[Format] = [agent_inbox, langchain_batched, langchain_per_call, mcp_elicitation]


def read_interrupt(value: Any, schema: Any) -> tuple[Format, list[Item]]:
    for format in _FORMATS:
        try:
            if items := format.read(value, schema):
                return format, items
        except (KeyError, TypeError, AttributeError):
            continue  # it only resembles this format
    return question, question.read(value, schema)
