from collections.abc import Callable
from functools import wraps
from typing import Any


def wrap(owner: Any, name: str, hook: Callable[..., Any]) -> None:
    """Send calls of a function or a method to `hook`, which is given the original first."""
    original = getattr(owner, name)

    @wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    setattr(owner, name, hooked)


def wrap_async(owner: Any, name: str, hook: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @wraps(original)
    async def hooked(*args: Any, **kwargs: Any) -> Any:
        return await hook(original, *args, **kwargs)

    setattr(owner, name, hooked)
