"""Hooks in LangGraph and LangChain, at the points where the gate must have a say.

They use names that those libraries keep private. With no gate open, each only calls the original.
"""

from functools import cache
from threading import Lock

_installing = Lock()


def install_hooks() -> None:
    with _installing:
        _install()


@cache
def _install() -> None:
    from agents.internals.hooks import (
        chat_models,
        children,
        interrupts,
        nodes,
        saves,
        threads,
        tools,
    )

    for module in (nodes, children, interrupts, tools, chat_models, threads, saves):
        module.install()
