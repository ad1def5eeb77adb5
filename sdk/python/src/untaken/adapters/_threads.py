"""Passes an adapter's run to the threads that it starts or uses, so that its policy also applies in a thread pool.

No other context variable goes to the thread, so the app's and the framework's variables behave as they do without it.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from multiprocessing.pool import ThreadPool
from typing import Any

from untaken._run_context import ThreadFallback, thread_fallback

from ._intercept import intercept

_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")

_is_submitting = ContextVar("untaken.adapters.is_submitting", default=False)


def install(get_fallback: Callable[[], ThreadFallback | None]) -> None:
    intercept(threading.Thread, "start", get_fallback, _start_thread)
    intercept(ThreadPoolExecutor, "submit", get_fallback, _submit_to_executor)
    for name in _POOL_METHODS:
        intercept(ThreadPool, name, get_fallback, _map_in_pool)


def _start_thread(
    fallback: ThreadFallback, start: Callable[..., None], thread: threading.Thread, /, *args: Any, **kwargs: Any
) -> None:
    # A thread that starts during `submit` is an executor's worker. It will serve other runs too, so it gets no run.
    if not _is_submitting.get():
        thread.run = _with_fallback(fallback, thread.run)  # type: ignore[method-assign]
    start(thread, *args, **kwargs)


def _submit_to_executor(
    fallback: ThreadFallback,
    submit: Callable[..., Any],
    pool: object,
    fn: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    token = _is_submitting.set(True)
    try:
        return submit(pool, _with_fallback(ThreadFallback(fallback.run_context), fn), *args, **kwargs)
    finally:
        _is_submitting.reset(token)


def _map_in_pool(
    fallback: ThreadFallback,
    method: Callable[..., Any],
    pool: object,
    /,
    func: Callable[..., Any],
    *args: Any,
    **kwargs: Any,
) -> Any:
    return method(pool, _with_fallback(ThreadFallback(fallback.run_context), func), *args, **kwargs)


def _with_fallback(fallback: ThreadFallback, function: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        token = thread_fallback.set(fallback)
        try:
            return function(*args, **kwargs)
        finally:
            thread_fallback.reset(token)

    return run
