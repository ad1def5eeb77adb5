"""Runs a generator in a context of its own.

A generator normally runs in its consumer's context. A span that the generator made current would then stay current
between items, and would become the parent of the consumer's own work.
"""

import types
from collections.abc import AsyncGenerator, Awaitable, Generator
from contextvars import Context, copy_context
from typing import Any, TypeVar

T = TypeVar("T")


def isolate_context(items: Generator[T, None, None]) -> Generator[T, None, None]:
    context = copy_context()
    try:
        while True:
            try:
                item = context.run(next, items)
            except StopIteration:
                return
            yield item
    finally:
        context.run(items.close)


async def aisolate_context(items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
    context = copy_context()
    try:
        while True:
            try:
                item = await _await_in_context(context, items.__anext__())
            except StopAsyncIteration:
                return
            yield item
    finally:
        await _await_in_context(context, items.aclose())


@types.coroutine
def _await_in_context(context: Context, awaitable: Awaitable[T]) -> Generator[Any, Any, T]:
    """Awaits in another context but in the same task, which timeouts and cancel scopes depend on."""
    steps = awaitable.__await__()
    advance: Any = steps.send
    sent: Any = None
    while True:
        try:
            waiting_for = context.run(advance, sent)
        except StopIteration as stop:
            result: T = stop.value
            return result
        try:
            sent = yield waiting_for
            advance = steps.send
        except BaseException as error:
            sent = error
            advance = steps.throw
