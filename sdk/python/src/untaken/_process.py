"""The SDK's one instance in a process: its start, its forks and its exit."""

import atexit
import multiprocessing
import multiprocessing.util
import os
import threading
import time
from collections.abc import Callable

from opentelemetry import trace

from untaken._delivery.backlog import Item
from untaken._delivery.sender import Sender
from untaken._replay import REPLAYING
from untaken._settings import Payloads, Settings
from untaken._tracing import Tracing
from untaken._warnings import log, warn_once

# The promise is five seconds, and the interpreter needs some of them.
EXIT_SECONDS = 4.0
_BRIEF_SECONDS = 1.0


class _Process:
    def __init__(self) -> None:
        self._settings: Settings | None = None
        self._tracing: Tracing | None = None
        self._keep: Callable[[Item], None] | None = None
        self.start_afresh()

    def start_afresh(self) -> None:
        """A forked child has none of its parent's threads, and must not send its parent's records again."""
        self._lock = threading.RLock()
        self._sender: Sender | None = None
        self._senders: list[Sender] = []
        self._has_finaliser = False
        self._has_exited = False
        self._overtime = 0.0

    def configure(self, settings: Settings) -> None:
        with self._lock:
            if settings != self._settings:
                self._settings, self._sender = settings, None

    def divert(self, keep: Callable[[Item], None] | None) -> None:
        """Under replay, says who gets the records. If nobody does, none are made."""
        self._keep = keep

    def tracing(self) -> Tracing:
        if REPLAYING:
            return Tracing.apart(is_recording=self._keep is not None)
        # An app may set its provider after the SDK's first use.
        app = trace.get_tracer_provider()
        if self._tracing is None or self._tracing.app is not app:
            self._tracing = Tracing(app)
        return self._tracing

    def send(self, item: Item) -> None:
        if REPLAYING:
            if keep := self._keep:
                keep(item)
            return
        if sender := self._sender or self._start():
            sender.put(item)
        if not self._has_finaliser and multiprocessing.parent_process():
            # A child of `multiprocessing` ends with `os._exit`, which skips `atexit`.
            self._has_finaliser = True
            multiprocessing.util.Finalize(None, self.exit, exitpriority=0)

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        unfinished = [sender for sender in self._senders[::-1] if not sender.flush(deadline - time.monotonic())]
        return not unfinished

    def settle(self) -> None:
        """Called when a piece of work ends. A daemon, such as a `Pool` worker, is killed without notice.

        So each piece may be its last. It gets a brief wait, and all of them share the rest of the time of an exit, so
        that a slow server does not hold up every one for that long. A handler of SIGTERM would wait only once, but
        Python runs none during a call into C, which would hold up `Pool.terminate` for as long as that call takes.
        """
        if multiprocessing.current_process().daemon:
            began = time.monotonic()
            deadline = began + max(EXIT_SECONDS - self._overtime, _BRIEF_SECONDS)
            for sender in self._senders[::-1]:
                if count := sender.settle(deadline - time.monotonic()):
                    warn_once(
                        f"{count} records did not reach {sender.endpoint.name} in time. They and any later ones are "
                        "lost if this worker is ended before they are taken."
                    )
            self._overtime += max(time.monotonic() - began - _BRIEF_SECONDS, 0)

    def exit(self) -> None:
        if self._has_exited:
            return
        self._has_exited = True
        self.flush(EXIT_SECONDS)
        for sender in self._senders:
            if count := sender.undelivered():
                log.warning("untaken: %d records did not reach %s before exit.", count, sender.endpoint.name)

    def _start(self) -> Sender | None:
        with self._lock:
            self._settings = self._settings or Settings.read()
            if self._sender is None and not self._settings.disabled:
                self._sender = Sender(self._settings)
                self._senders.append(self._sender)
            return self._sender


process = _Process()
atexit.register(process.exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=process.start_afresh)


def init(*, endpoint: str | None = None, payloads: Payloads | None = None, token: str | None = None) -> None:
    """Says where records go. What is not given comes from the environment, as it all does without this call."""
    process.configure(Settings.read(endpoint, payloads, token))


def flush(timeout: float = 5.0) -> bool:
    """Waits up to `timeout` seconds for what has been recorded to be sent. False if some of it still waits."""
    return process.flush(timeout)
