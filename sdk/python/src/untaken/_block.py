"""A `with` block that many tasks may enter at once, and that one task may enter and another leave."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import TracebackType
from typing import Any, NamedTuple


class _OpenEntry(NamedTuple):
    task_or_thread: object
    manager: AbstractContextManager[Any]


class Block:
    """A context manager for `with` and `async with`. It can be reused, and entered by several tasks at once."""

    __slots__ = ("_make_manager", "_open_entries")

    def __init__(self, make_manager: Callable[[], AbstractContextManager[Any]]) -> None:
        # Each entry gets a context manager of its own, so that entries share no state.
        self._make_manager = make_manager
        self._open_entries: list[_OpenEntry] = []

    def __enter__(self) -> Any:
        manager = self._make_manager()
        manager.__enter__()
        self._open_entries.append(_OpenEntry(_current_task_or_thread(), manager))

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        entry = self._entry_being_left()
        self._open_entries.remove(entry)
        entry.manager.__exit__(kind, error, traceback)

    async def __aenter__(self) -> Any:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def _entry_being_left(self) -> _OpenEntry:
        current = _current_task_or_thread()
        newest_first = self._open_entries[::-1]
        for entry in newest_first:
            if entry.task_or_thread is current:
                return entry
        # Another thread entered the block. A web server may advance a generator from a different thread each time.
        return newest_first[0]


def _current_task_or_thread() -> object:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return threading.current_thread()
