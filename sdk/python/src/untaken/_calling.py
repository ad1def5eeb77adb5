"""Lets each boundary be written once, as a coroutine, for sync and async callers alike.

Such a coroutine reaches the app's code only through a `Caller`. With `awaiting` it is awaited as usual. With
`blocking` it never suspends, so `finish` runs it to its end with no event loop.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
Caller = Callable[[Callable[[], Any]], Awaitable[Any]]


class _Smuggled(Exception):
    """Carries the app's `StopIteration` through coroutines, which would turn it into a `RuntimeError`."""


async def awaiting(function: Callable[[], Any]) -> Any:
    result = function()
    return await result if inspect.isawaitable(result) else result


async def blocking(function: Callable[[], Any]) -> Any:
    try:
        return function()
    except StopIteration as stop:
        raise _Smuggled(stop) from None


def finish(flow: Coroutine[Any, Any, T]) -> T:
    try:
        flow.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    except _Smuggled as smuggled:
        stop = original(smuggled)
    else:
        raise AssertionError("a flow that was given `blocking` must not suspend")
    raise stop


def original(error: BaseException) -> BaseException:
    """The error as the app raised it."""
    return error.args[0] if isinstance(error, _Smuggled) else error


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def settled(answer: Any) -> Any:
    """A hook's answer, even if the hook is async and its caller is not, as with a sync tool in a worker thread."""
    if not inspect.iscoroutine(answer):
        return answer
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        answer.close()
        raise TypeError("sync code cannot wait for an async function inside an event loop: use the async form")
    return asyncio.run(answer)
