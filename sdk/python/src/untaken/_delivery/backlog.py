"""The bounded queue of what has yet to be sent."""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan

MAX_ITEMS = 50_000
MAX_BYTES = 64 << 20
MAX_COUNTED_RUNS = 1000


class RunKey(NamedTuple):
    trace_id: int
    span_id: int


class Record(NamedTuple):
    """A log record, tied to a span."""

    event: str
    span_id: int
    time: int
    attributes: dict[str, str | list[str]]


@dataclass(slots=True)
class Item:
    run: RunKey
    resource: Resource
    span: ReadableSpan | None
    record: Record | None
    size: int
    consequential: bool = False
    """Read only when the queue is full, so a decision can still become so by what it leads to."""
    app_has_span: bool = False


class Backlog:
    """Keeps items in order. When it is full the oldest ordinary one goes, and is counted. The caller locks."""

    def __init__(self) -> None:
        # Eviction moves consequential items from the head of `_recent` to `_spared`, which is therefore older.
        self._spared: deque[Item] = deque()
        self._recent: deque[Item] = deque()
        self._bytes = 0
        self.losses: Counter[RunKey | None] = Counter()

    def __len__(self) -> int:
        return len(self._spared) + len(self._recent)

    def add(self, item: Item) -> None:
        self._recent.append(item)
        self._bytes += item.size
        self._evict()

    def take(self, count: int, size: int) -> list[Item]:
        batch: list[Item] = []
        while len(batch) < count and (source := self._spared or self._recent):
            if batch and source[0].size > size:
                break
            batch.append(item := source.popleft())
            size -= item.size
            self._bytes -= item.size
        return batch

    def put_back(self, batch: list[Item]) -> None:
        self._recent.extendleft(reversed([*batch, *self._spared]))
        self._spared.clear()
        self._bytes += sum(item.size for item in batch)
        self._evict()

    def count_lost(self, items: Iterable[Item]) -> None:
        for item in items:
            if item.span is not None:
                has_room = item.run in self.losses or len(self.losses) < MAX_COUNTED_RUNS
                self.losses[item.run if has_room else None] += 1

    def _evict(self) -> None:
        while self._bytes > MAX_BYTES or len(self) > MAX_ITEMS:
            while self._recent and self._recent[0].consequential:
                self._spared.append(self._recent.popleft())
            item = (self._recent or self._spared).popleft()
            self._bytes -= item.size
            self.count_lost([item])
