"""The background thread that sends the export queue to the endpoint in batches."""

import random
import threading
import time
from collections import Counter

from opentelemetry import context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext

from untaken._delivery.endpoint import Endpoint, EndpointUnavailable
from untaken._delivery.export_queue import ExportItem, ExportQueue, RunKey
from untaken._ids import id_generator
from untaken._settings import Settings
from untaken._warnings import logger, warn_once

MAX_BATCH_ITEMS = 512
MAX_BATCH_BYTES = 8 << 20
BATCH_DELAY_SECONDS = 0.2
"""How long the thread waits for a batch to fill before it sends what it has."""

_INITIAL_RETRY_SECONDS = 0.1
_MAX_RETRY_SECONDS = 5.0
# While a caller waits in `flush`, retries are at most this far apart.
_RETRY_SECONDS_DURING_FLUSH = 0.25


class Exporter:
    def __init__(self, settings: Settings) -> None:
        self.endpoint = Endpoint(settings)
        self.is_failing = False
        """True if the latest attempt to send found the endpoint unavailable."""
        self._is_stalled = False
        self._queue = ExportQueue()
        # The lock is reentrant, because a finalizer can end a span while the same thread is enqueuing another.
        self._lock = threading.RLock()
        self._state_changed = threading.Condition(self._lock)
        self._items_in_flight = 0
        self._waiting_flushes = 0
        self._latest_resource = Resource.get_empty()
        self._thread: threading.Thread | None = None

    def enqueue(self, item: ExportItem) -> None:
        with self._lock:
            self._queue.push(item)
            # The thread waits for a first item, and then for a full batch.
            if len(self._queue) in (1, MAX_BATCH_ITEMS):
                self._ensure_thread()
                self._state_changed.notify_all()

    def flush(self, timeout: float) -> bool:
        """Waits until nothing is left to send. Returns false if the timeout came first."""
        with self._lock:
            self._waiting_flushes += 1
            self._state_changed.notify_all()
            try:
                return self._state_changed.wait_for(lambda: not self._queue and not self._items_in_flight, timeout)
            finally:
                self._waiting_flushes -= 1

    def flush_unless_stalled(self, timeout: float) -> int:
        """Flushes, and returns the number of undelivered records if the flush timed out.

        After a timeout the exporter counts as stalled, and this returns 0 at once until a batch has been sent.
        """
        with self._lock:
            if self._is_stalled:
                return 0
            is_complete = self.flush(timeout)
            if is_complete:
                return 0
            self._is_stalled = True
            return self.undelivered_count()

    def undelivered_count(self) -> int:
        """The records that are still waiting, plus the dropped ones that the endpoint has not been told about."""
        with self._lock:
            return len(self._queue) + self._items_in_flight + self._queue.drop_counts.total()

    def _ensure_thread(self) -> None:
        if self._thread is not None:
            return
        self._thread = threading.Thread(target=self._send_forever, name="untaken-sender", daemon=True)
        try:
            self._thread.start()
        except RuntimeError as error:
            self._thread = None
            warn_once(f"records cannot be sent: {error}.")

    def _send_forever(self) -> None:
        # This keeps the app's HTTP instrumentation from tracing the export of traces.
        context.attach(context.Context({context._SUPPRESS_INSTRUMENTATION_KEY: True}))
        jitter = random.Random()
        retry_seconds = _INITIAL_RETRY_SECONDS
        while True:
            batch = self._wait_for_batch()
            try:
                self._send_batch(batch)
            except EndpointUnavailable as error:
                warn_once(f"{self.endpoint.display_url} is not taking records ({error}). They wait in a bounded queue.")
                self.is_failing = True
                delay = max(retry_seconds * jitter.uniform(0.5, 1), error.retry_after_seconds)
                self._wait_before_retry(min(delay, _MAX_RETRY_SECONDS))
                retry_seconds = min(retry_seconds * 2, _MAX_RETRY_SECONDS)
            else:
                self.is_failing = False
                retry_seconds = _INITIAL_RETRY_SECONDS

            with self._lock:
                self._items_in_flight = 0
                if not self.is_failing:
                    self._is_stalled = False
                self._state_changed.notify_all()

    def _wait_for_batch(self) -> list[ExportItem]:
        """Returns the next batch. After a failure it may be empty, if only drop counts are left to send."""
        with self._lock:
            self._state_changed.wait_for(lambda: self._queue or self.is_failing)
            self._state_changed.wait_for(
                lambda: self._waiting_flushes or len(self._queue) >= MAX_BATCH_ITEMS, BATCH_DELAY_SECONDS
            )
            batch = self._queue.take_batch(MAX_BATCH_ITEMS, MAX_BATCH_BYTES)
            self._items_in_flight = len(batch)
            if batch:
                self._latest_resource = batch[-1].resource
            return batch

    def _send_batch(self, batch: list[ExportItem]) -> None:
        try:
            rejected = self.endpoint.send_batch(batch)
        except EndpointUnavailable:
            with self._lock:
                self._queue.put_back(batch)
                self._items_in_flight = 0
            raise
        except Exception:
            # No single batch may end this thread.
            logger.exception("untaken: a batch of records could not be sent")
            rejected = batch

        with self._lock:
            self._queue.count_dropped(rejected)
            drop_counts = self._queue.drop_counts.copy()
        if drop_counts and not rejected:
            self._send_drop_counts(drop_counts)

    def _send_drop_counts(self, drop_counts: Counter[RunKey | None]) -> None:
        entries = list(drop_counts.items())
        for start in range(0, len(entries), MAX_BATCH_ITEMS):
            counts = dict(entries[start : start + MAX_BATCH_ITEMS])
            batch = [make_loss_item(run, count, self._latest_resource) for run, count in counts.items()]
            rejected = self.endpoint.send_batch(batch)
            if not rejected:
                with self._lock:
                    self._queue.drop_counts -= Counter(counts)

    def _wait_before_retry(self, seconds: float) -> None:
        """Waits for `seconds`, or only for `_RETRY_SECONDS_DURING_FLUSH` once a caller is waiting in `flush`."""
        time.sleep(min(seconds, _RETRY_SECONDS_DURING_FLUSH))
        with self._lock:
            self._state_changed.wait_for(lambda: self._waiting_flushes, seconds - _RETRY_SECONDS_DURING_FLUSH)


def make_loss_item(
    run: RunKey | None, dropped_count: int, resource: Resource, span_id: int | None = None
) -> ExportItem:
    """Makes the span that says how many of a run's spans were dropped. With no run, it gets a trace of its own."""
    if run is None:
        run = RunKey(id_generator.generate_trace_id(), span_id=0)
        parent = None
    else:
        parent = SpanContext(run.trace_id, run.span_id, is_remote=False)
    now = time.time_ns()
    span = ReadableSpan(
        "loss",
        context=SpanContext(run.trace_id, span_id or id_generator.generate_span_id(), is_remote=False),
        parent=parent,
        resource=resource,
        attributes={"untaken.schema": 1, "untaken.kind": "loss", "untaken.dropped": dropped_count},
        start_time=now,
        end_time=now,
    )
    return ExportItem(run, resource, span, log_record=None, size=0)
