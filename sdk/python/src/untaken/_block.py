"""A `with` block that many tasks may enter at once, and that may be left from another task than entered it."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import TracebackType
from typing import Any


class Block:
    """Works in `with` and `async with`. Each entry gets a context manager of its own from `enter`."""

    __slots__ = ("_enter", "_entries")

    def __init__(self, enter: Callable[[], AbstractContextManager[Any]]) -> None:
        self._enter = enter
        self._entries: list[tuple[object, AbstractContextManager[Any]]] = []

    def __enter__(self) -> Any:
        entered = self._enter()
        entered.__enter__()
        self._entries.append((_task_or_thread(), entered))

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # A web server may advance a generator from a different thread each time.
        here, entries = _task_or_thread(), self._entries[::-1]
        entry = next((entry for entry in entries if entry[0] is here), entries[0])
        self._entries.remove(entry)
        entry[1].__exit__(kind, error, traceback)

    async def __aenter__(self) -> Any:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)


def _task_or_thread() -> object:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return threading.current_thread()
