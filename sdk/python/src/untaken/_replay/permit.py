"""Which code may use the network: that of a boundary that was answered `live`, for as long as it runs."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass
class _Permit:
    is_valid: bool


_permit: ContextVar[_Permit | None] = ContextVar("untaken.replay.permit", default=None)


def is_permitted() -> bool:
    permit = _permit.get()
    return permit is not None and permit.is_valid


@contextmanager
def network(*, is_open: bool) -> Iterator[None]:
    """A task or a thread that the block starts shares the permit, and loses it when the block ends."""
    permit = _Permit(is_open)
    token = _permit.set(permit)
    try:
        yield
    finally:
        permit.is_valid = False
        _permit.reset(token)


def install() -> None:
    """Tasks inherit the permit with their context. Threads and thread pools have to be handed it."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_with_permit(thread: threading.Thread) -> None:
        if is_permitted():
            thread.run = _carrying(thread.run)  # type: ignore[method-assign]
        start(thread)

    def submit_with_permit(pool: ThreadPoolExecutor, function: Callable[..., T], /, *args: Any, **kw: Any) -> Future[T]:
        return submit(pool, _carrying(function), *args, **kw)

    threading.Thread.start = start_with_permit  # type: ignore[assignment, method-assign]
    ThreadPoolExecutor.submit = submit_with_permit  # type: ignore[assignment, method-assign]


def _carrying(function: Callable[..., T]) -> Callable[..., T]:
    permit = _permit.get()

    def run(*args: Any, **kwargs: Any) -> T:
        token = _permit.set(permit)
        try:
            return function(*args, **kwargs)
        finally:
            _permit.reset(token)

    return run
