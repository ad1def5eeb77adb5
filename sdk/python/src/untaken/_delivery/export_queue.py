"""The bounded queue of the spans and payloads that have yet to be sent."""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan

MAX_ITEMS = 50_000
MAX_BYTES = 64 << 20
MAX_RUNS_WITH_DROP_COUNTS = 1000

SMALL_LOG_RECORD_BYTES = 200
"""The estimated size of an item that has only a log record with a few short attributes."""


class RunKey(NamedTuple):
    """The ids of a run's trace and of its first span."""

    trace_id: int
    span_id: int


class LogRecord(NamedTuple):
    """A payload or a draw. It is sent as an OTLP log record that refers to a span."""

    event_name: str
    span_id: int
    time_ns: int
    attributes: dict[str, str | list[str]]


@dataclass(slots=True)
class ExportItem:
    """A span, a log record, or a span together with its payload."""

    run: RunKey
    resource: Resource
    span: ReadableSpan | None
    log_record: LogRecord | None
    size: int
    """The estimated size on the wire, in bytes."""
    is_consequential: bool = False
    """True for an item that an audit would need, such as a write, a denial or an approval. These are dropped last.

    A decision that is already queued can still become consequential, when it leads to such a step.
    """
    is_exported_by_app: bool = False
    """True if the app's own span processors also received the span."""


class ExportQueue:
    """Keeps items in order. When it is full, it drops and counts the oldest item that is not consequential.

    It is not thread-safe: the caller holds a lock.
    """

    def __init__(self) -> None:
        # The queue is `_protected` followed by `_recent`. While looking for an item to drop, eviction moves the
        # consequential items from the front of `_recent` to `_protected`, so that it need not scan them again.
        self._protected: deque[ExportItem] = deque()
        self._recent: deque[ExportItem] = deque()
        self._total_bytes = 0
        self.drop_counts: Counter[RunKey | None] = Counter()
        """The dropped spans of each run. Runs past `MAX_RUNS_WITH_DROP_COUNTS` share the key `None`."""

    def __len__(self) -> int:
        return len(self._protected) + len(self._recent)

    def push(self, item: ExportItem) -> None:
        self._recent.append(item)
        self._total_bytes += item.size
        self._evict_while_full()

    def take_batch(self, max_items: int, max_bytes: int) -> list[ExportItem]:
        """Removes the oldest items. The first one is taken even if it is larger than `max_bytes`."""
        batch: list[ExportItem] = []
        batch_bytes = 0
        while self and len(batch) < max_items:
            oldest_items = self._protected or self._recent
            if batch and batch_bytes + oldest_items[0].size > max_bytes:
                break
            item = oldest_items.popleft()
            batch.append(item)
            batch_bytes += item.size
            self._total_bytes -= item.size
        return batch

    def put_back(self, batch: list[ExportItem]) -> None:
        """Returns a batch that could not be sent to the front of the queue."""
        self._recent.extendleft(reversed([*batch, *self._protected]))
        self._protected.clear()
        self._total_bytes += sum(item.size for item in batch)
        self._evict_while_full()

    def count_dropped(self, items: Iterable[ExportItem]) -> None:
        for item in items:
            if item.span is None:
                continue
            has_own_count = item.run in self.drop_counts or len(self.drop_counts) < MAX_RUNS_WITH_DROP_COUNTS
            key = item.run if has_own_count else None
            self.drop_counts[key] += 1

    def _evict_while_full(self) -> None:
        while self._total_bytes > MAX_BYTES or len(self) > MAX_ITEMS:
            while self._recent and self._recent[0].is_consequential:
                self._protected.append(self._recent.popleft())
            dropped = self._recent.popleft() if self._recent else self._protected.popleft()
            self._total_bytes -= dropped.size
            self.count_dropped([dropped])
