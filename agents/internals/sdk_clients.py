"""Where `langgraph_sdk.get_client()` sends its requests when it is given no address."""

from collections import deque
from collections.abc import Callable
from typing import Any, cast

import httpx
from langgraph_sdk._async import client


def use_transport(make: Callable[[], httpx.AsyncBaseTransport]) -> None:
    module = cast(Any, client)
    module.get_asgi_transport = lambda: lambda *_, **__: make()
    module._registered_transports = deque(maxlen=0)  # or it would keep one for each call
