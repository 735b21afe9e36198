"""Give a replayed node the reply that its model gave before.

A model asked twice words its tool call in two ways, and the second would need a review of its own.
A reply is stored only once a guarded call or a question follows it in the same node.
"""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from agents.internals.hooks.wrapping import wrap, wrap_async
from agents.sdk.call_identity.digests import REPLY, Entry, data_in
from agents.sdk.host import ask_host, gate_if_open
from agents.sdk.stored_results import pack_exactly, unpack_value
from agents.sdk.visits import current_caller, short_hash


def install() -> None:
    wrap(BaseChatModel, "_generate_with_cache", _generate)
    wrap_async(BaseChatModel, "_agenerate_with_cache", _generate_async)


def _generate(
    original: Any, model: BaseChatModel, messages: Any, *args: Any, **options: Any
) -> Any:
    entry = _entry_for(model, messages, options)
    if entry and entry.content:
        return unpack_value(entry.content.encode(), "The model")
    return _kept(entry, original(model, messages, *args, **options))


async def _generate_async(
    original: Any, model: BaseChatModel, messages: Any, *args: Any, **options: Any
) -> Any:
    entry = _entry_for(model, messages, options)
    if entry and entry.content:
        return unpack_value(entry.content.encode(), "The model")
    return _kept(entry, await original(model, messages, *args, **options))


def _entry_for(model: BaseChatModel, messages: list[BaseMessage], options: Any) -> Entry | None:
    gate = gate_if_open()
    if not (gate and gate.run_host and current_caller().visit.is_hosted):
        return None
    said = [(m.type, m.name, m.content, getattr(m, "tool_calls", None)) for m in messages]
    settings = {name: value for name, value in options.items() if name != "run_manager"}
    request = short_hash(type(model).__name__, data_in([model._identifying_params, settings, said]))
    return ask_host(gate.run_host.recorded_reply, gate.site(REPLY), request).result()


def _kept(entry: Entry | None, reply: Any) -> Any:
    if entry and (packed := pack_exactly(reply)):
        entry.content = packed.decode()
    return reply
