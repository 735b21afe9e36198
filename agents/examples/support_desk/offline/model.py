"""A chat model that needs no network: keyword rules over the conversation and the tool results."""

from typing import Any, Self
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from agents.examples.support_desk.offline.case import Case, NextCall
from agents.examples.support_desk.offline.routing import respond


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
