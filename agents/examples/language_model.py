import os

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel


def configured_model() -> BaseChatModel | None:
    """The model that HITL_MODEL names. Without one, each example has an offline stand-in."""
    name = os.environ.get("HITL_MODEL", "").strip()
    return init_chat_model(name) if name else None
