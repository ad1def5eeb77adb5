"""Steps in around a framework's own functions, and only during a run that an adapter opened.

A model or a tool is usually out of reach: closed over by a graph's node, or made anew for each request. Wrapping the
one function that they all pass through misses none, and leaves the app's objects as they were.
"""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from untaken._replay import REPLAYING

T = TypeVar("T")

_lock = threading.Lock()
_wrapped: set[tuple[object, str]] = set()


def under_replay() -> bool | None:
    """For `intercept`, where a replay must step in whether or not a run is open."""
    return REPLAYING or None


def intercept(owner: object, name: str, active: Callable[[], T | None], around: Callable[..., Any]) -> None:
    """While `active()` gives a value, `owner.name(...)` becomes `around(value, original, ...)`."""
    with _lock:
        if (owner, name) in _wrapped:
            return
        original = getattr(owner, name)

        def call(*args: Any, **kwargs: Any) -> Any:
            value = active()
            return original(*args, **kwargs) if value is None else around(value, original, *args, **kwargs)

        async def acall(*args: Any, **kwargs: Any) -> Any:
            return await call(*args, **kwargs)

        # Frameworks and other instrumentation ask whether a function is a coroutine's.
        wrapper = acall if inspect.iscoroutinefunction(original) else call
        setattr(owner, name, functools.wraps(original)(wrapper))
        _wrapped.add((owner, name))
