"""Pass on what a graph streams, to the clients that asked for it and to the run's page."""

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    BaseMessageChunk,
    ToolMessage,
    ToolMessageChunk,
)
from langchain_core.outputs import ChatGenerationChunk
from langgraph.constants import TAG_NOSTREAM

from agents.internals.names import INTERRUPT, RUN_KEY
from agents.loading.run_options import RunOptions
from agents.sdk.plain_json import to_json
from approvals.core.runs.leases import Turn
from approvals.core.runs.streams import SECRET_NAMES, Event, StreamWriter
from approvals.values.changes import make_patch


class GraphStream:
    """Turns LangGraph's events into JSON. Pauses are left out: readers find them as reviews."""

    def __init__(self, turn: Turn, writer: StreamWriter) -> None:
        options = RunOptions.of(turn.run)
        self.writer, self.modes, self.subgraphs = writer, options.stream, options.stream_subgraphs
        writer.opening = Event(SECRET_NAMES, data=sorted(turn.secret_names))
        self._values: Any = None
        self._described: set[str | None] = set()  # messages whose metadata has been passed on

    @property
    def callbacks(self) -> list[BaseCallbackHandler]:
        return [] if "messages" in self.modes else [_TokenListener(self)]

    def on_event(self, namespace: tuple[str, ...], mode: str, data: Any) -> None:
        path = "|".join(namespace)
        is_pause = mode in ("values", "updates") and isinstance(data, dict) and INTERRUPT in data
        if is_pause or self.writer.has_stopped:
            return
        if mode == "messages":
            self.on_message(path, *data)
        elif mode == "values" and not path:
            before, self._values = self._values, to_json(data)
            self.writer.add(Event(mode, path, make_patch(before, self._values)), may_wait=True)
        else:
            self.writer.add(Event(mode, path, to_json(data)), may_wait=mode != "custom")

    def on_message(self, path: str, message: BaseMessage, metadata: dict[str, Any]) -> None:
        data = {"message": to_json(_as_chunk(message))}
        if not isinstance(message, BaseMessageChunk):
            data["is_whole"] = True
        if message.id not in self._described:
            self._described.add(message.id)
            data["metadata"] = to_json({k: v for k, v in metadata.items() if k != RUN_KEY})
        self.writer.add(Event("messages", path, data))


class _TokenListener(BaseCallbackHandler):
    """Hears a model that streams anyway. LangGraph's own listener would make every model stream."""

    run_inline = ignore_chain = ignore_agent = ignore_retriever = True

    def __init__(self, stream: GraphStream) -> None:
        self.stream = stream

    def on_llm_new_token(
        self, token: Any, *, chunk: Any = None, tags: list[str] | None = None, **_: Any
    ) -> None:
        if isinstance(chunk, ChatGenerationChunk) and TAG_NOSTREAM not in (tags or ()):
            self.stream.on_message("", chunk.message, {})


def _as_chunk(message: BaseMessage) -> BaseMessage:
    """Clients add up what they get, whether or not the model streamed."""
    if isinstance(message, BaseMessageChunk) or not isinstance(message, AIMessage | ToolMessage):
        return message
    kind = AIMessageChunk if isinstance(message, AIMessage) else ToolMessageChunk
    return kind(**{name: value for name, value in message if name != "type"})
