"""Generators that keep their context to themselves.

A generator runs in the context of whoever iterates over it. A span that it made current would stay so between two
items, and take in the consumer's own work.
"""

import types
from collections.abc import AsyncGenerator, Awaitable, Generator
from contextvars import Context, copy_context
from typing import Any, TypeVar

T = TypeVar("T")


def isolated(items: Generator[T, None, None]) -> Generator[T, None, None]:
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


async def aisolated(items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
    context = copy_context()
    try:
        while True:
            try:
                item = await _within(context, items.__anext__())
            except StopAsyncIteration:
                return
            yield item
    finally:
        await _within(context, items.aclose())


@types.coroutine
def _within(context: Context, awaitable: Awaitable[T]) -> Generator[Any, Any, T]:
    """Awaits in another context but in the same task, which timeouts and cancel scopes depend on."""
    steps = awaitable.__await__()
    step: Any = steps.send
    sent = None
    while True:
        try:
            waiting_for = context.run(step, sent)
        except StopIteration as stop:
            result: T = stop.value
            return result
        try:
            step, sent = steps.send, (yield waiting_for)
        except BaseException as error:
            step, sent = steps.throw, error
