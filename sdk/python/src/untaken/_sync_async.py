"""Lets one implementation, written as a coroutine, serve both sync and async callers.

Such a coroutine calls the app's code only through a `Caller`:

    await run_action(call_async, ...)       # Async code awaits the coroutine as usual.
    run_sync(run_action(call_sync, ...))    # With `call_sync` it never suspends, so it needs no event loop.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

Caller = Callable[[Callable[[], Any]], Awaitable[Any]]
"""Either `call_sync` or `call_async`."""


class _WrappedStopIteration(Exception):
    """Carries the app's `StopIteration` through coroutines, which would turn it into a `RuntimeError`."""


async def call_async(function: Callable[[], Any]) -> Any:
    """Calls the function, and awaits its result if that is awaitable."""
    result = function()
    if inspect.isawaitable(result):
        return await result
    return result


async def call_sync(function: Callable[[], Any]) -> Any:
    """Calls the function without ever suspending."""
    try:
        return function()
    except StopIteration as stop:
        raise _WrappedStopIteration(stop) from None


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends, and returns its result."""
    try:
        coroutine.send(None)
    except StopIteration as completion:
        result: T = completion.value
        return result
    except _WrappedStopIteration as wrapped:
        app_error = unwrap_error(wrapped)
    else:
        raise AssertionError("a coroutine that was given `call_sync` must not suspend")
    # Raised outside the `except` block, so that the wrapper does not become the error's `__context__`.
    raise app_error


def unwrap_error(error: BaseException) -> BaseException:
    """Returns the error as the app raised it."""
    return error.args[0] if isinstance(error, _WrappedStopIteration) else error


def is_async(function: object) -> bool:
    """True for an `async def` function, and for an object whose `__call__` is one."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def resolve_coroutine(value: Any) -> Any:
    """Runs a coroutine on a new event loop and returns its result. Any other value is returned unchanged.

    This lets sync code use an async callback, as when a sync tool in a worker thread has an async check.
    """
    if not inspect.iscoroutine(value):
        return value
    if _is_in_event_loop():
        value.close()
        raise TypeError("sync code cannot wait for an async function inside an event loop: use the async form")
    return asyncio.run(value)


def _is_in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
