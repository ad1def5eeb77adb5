"""A rollout's own spans and payloads, as the protocol's `export` messages."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence

from untaken._delivery.backlog import Item
from untaken._delivery.otlp import encode_records, encode_spans
from untaken._replay.connection import Json

# An item's size counts characters, and the engine reads lines of up to 64 MiB.
_MAX_SIZE = 4 << 20


def exports(items: Iterable[Item]) -> Iterator[Json]:
    batch: list[Item] = []
    size = 0
    for item in items:
        if batch and size + item.size > _MAX_SIZE:
            yield _message(batch)
            batch, size = [], 0
        batch.append(item)
        size += item.size
    if batch:
        yield _message(batch)


def _message(items: Sequence[Item]) -> Json:
    logs = encode_records(it for it in items if it.record is not None)
    traces = encode_spans(it for it in items if it.span is not None)
    return {"type": "export", "logs": b64encode(logs).decode(), "traces": b64encode(traces).decode()}
