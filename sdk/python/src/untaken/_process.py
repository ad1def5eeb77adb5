"""The SDK's state for the whole process, and how it handles start-up, forks and exit."""

import atexit
import multiprocessing
import multiprocessing.util
import os
import threading
import time
from collections.abc import Callable

from opentelemetry import trace

from untaken._delivery.export_queue import ExportItem
from untaken._delivery.exporter import Exporter
from untaken._replay import REPLAYING
from untaken._settings import Payloads, Settings
from untaken._tracing import Tracing
from untaken._warnings import logger, warn_once

# The SDK promises to exit within five seconds, and the interpreter needs some of that time.
EXIT_FLUSH_SECONDS = 4.0
# How long a daemon may always wait after a piece of work. See `flush_if_daemon`.
_MIN_DAEMON_FLUSH_SECONDS = 1.0


class _ProcessState:
    def __init__(self) -> None:
        self._settings: Settings | None = None
        self._tracing: Tracing | None = None
        self._replay_sink: Callable[[ExportItem], None] | None = None
        self.reset_exporters()

    def reset_exporters(self) -> None:
        """Forgets every exporter. A forked child has none of its parent's threads, and must not resend its records."""
        self._lock = threading.RLock()
        self._exporter: Exporter | None = None
        # Each change of settings starts a new exporter, and the earlier ones may still hold records.
        self._all_exporters: list[Exporter] = []
        self._has_finalizer = False
        self._has_exited = False
        self._extra_flush_seconds_used = 0.0

    def configure(self, settings: Settings) -> None:
        with self._lock:
            if settings != self._settings:
                self._settings = settings
                self._exporter = None

    def set_replay_sink(self, sink: Callable[[ExportItem], None] | None) -> None:
        """Sets the function that receives the records under replay. With `None`, no records are made."""
        self._replay_sink = sink

    def tracing(self) -> Tracing:
        if REPLAYING:
            return Tracing.for_replay(is_recording=self._replay_sink is not None)
        # The provider is looked up each time, because the app may set it after its first use of the SDK.
        app_provider = trace.get_tracer_provider()
        if self._tracing is None or self._tracing.app_provider is not app_provider:
            self._tracing = Tracing(app_provider)
        return self._tracing

    def export(self, item: ExportItem) -> None:
        if REPLAYING:
            sink = self._replay_sink
            if sink is not None:
                sink(item)
            return

        exporter = self._exporter or self._start_exporter()
        if exporter is not None:
            exporter.enqueue(item)
        if not self._has_finalizer and multiprocessing.parent_process():
            # A child of `multiprocessing` ends with `os._exit`, which skips `atexit`.
            self._has_finalizer = True
            multiprocessing.util.Finalize(None, self.flush_at_exit, exitpriority=0)

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        is_complete = True
        for exporter in self._exporters_newest_first():
            if not exporter.flush(deadline - time.monotonic()):
                is_complete = False
        return is_complete

    def flush_if_daemon(self) -> None:
        """Flushes after a piece of work in a daemon process, such as a `Pool` worker, which is killed without notice.

        A daemon cannot tell which piece of work is its last, so it flushes after each one. Every flush may wait for
        `_MIN_DAEMON_FLUSH_SECONDS`. Any longer wait comes out of one budget, `EXIT_FLUSH_SECONDS`, for the whole
        process, so that a slow server does not cause a long delay each time.

        A SIGTERM handler would need to wait only once. But Python runs no handler during a call into C, so
        `Pool.terminate` would be delayed for as long as that call takes.
        """
        if not multiprocessing.current_process().daemon:
            return
        started_at = time.monotonic()
        timeout = max(EXIT_FLUSH_SECONDS - self._extra_flush_seconds_used, _MIN_DAEMON_FLUSH_SECONDS)
        deadline = started_at + timeout
        for exporter in self._exporters_newest_first():
            undelivered = exporter.flush_unless_stalled(deadline - time.monotonic())
            if undelivered:
                warn_once(
                    f"{undelivered} records did not reach {exporter.endpoint.display_url} in time. They and any later "
                    "ones are lost if this worker is ended before they are taken."
                )
        elapsed = time.monotonic() - started_at
        self._extra_flush_seconds_used += max(elapsed - _MIN_DAEMON_FLUSH_SECONDS, 0)

    def flush_at_exit(self) -> None:
        if self._has_exited:
            return
        self._has_exited = True
        self.flush(EXIT_FLUSH_SECONDS)
        for exporter in self._all_exporters:
            undelivered = exporter.undelivered_count()
            if undelivered:
                url = exporter.endpoint.display_url
                logger.warning("untaken: %d records did not reach %s before exit.", undelivered, url)

    def _exporters_newest_first(self) -> list[Exporter]:
        return self._all_exporters[::-1]

    def _start_exporter(self) -> Exporter | None:
        """Returns `None` if exporting is disabled."""
        with self._lock:
            if self._settings is None:
                self._settings = Settings.load()
            if self._exporter is None and not self._settings.is_disabled:
                self._exporter = Exporter(self._settings)
                self._all_exporters.append(self._exporter)
            return self._exporter


process = _ProcessState()
atexit.register(process.flush_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=process.reset_exporters)


def init(*, endpoint: str | None = None, payloads: Payloads | None = None, token: str | None = None) -> None:
    """Sets where records are sent. It is needed only to override the environment.

    Args:
        endpoint: The server's URL. It defaults to `UNTAKEN_ENDPOINT`, then `OTEL_EXPORTER_OTLP_ENDPOINT`, and then
            `http://127.0.0.1:4318`.
        payloads: Whether to send arguments, results and rationales. `auto` sends them only to an Untaken server,
            `always` sends them to any endpoint, and `off` sends none. It defaults to `UNTAKEN_PAYLOADS`, then `auto`.
        token: A bearer token for the server. It defaults to `UNTAKEN_TOKEN`.
    """
    process.configure(Settings.load(endpoint, payloads, token))


def flush(timeout: float = 5.0) -> bool:
    """Waits up to `timeout` seconds until everything recorded so far is sent. Returns false if some is still queued.

    Records are sent in the background and at exit, so this is needed only where a process is frozen or killed without
    exiting, as in a serverless function.
    """
    return process.flush(timeout)
