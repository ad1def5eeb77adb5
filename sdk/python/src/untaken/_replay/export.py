"""Encodes a rollout's own spans and payloads as the protocol's `export` messages."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence

from untaken._delivery.export_queue import ExportItem
from untaken._delivery.otlp import encode_log_records, encode_spans
from untaken._serialization import Json

# The engine reads lines of up to 64 MiB. This leaves a wide margin, because an item's size counts characters.
_MAX_BATCH_SIZE = 4 << 20


def export_messages(items: Iterable[ExportItem]) -> Iterator[Json]:
    batch: list[ExportItem] = []
    batch_size = 0
    for item in items:
        if batch and batch_size + item.size > _MAX_BATCH_SIZE:
            yield _export_message(batch)
            batch = []
            batch_size = 0
        batch.append(item)
        batch_size += item.size
    if batch:
        yield _export_message(batch)


def _export_message(items: Sequence[ExportItem]) -> Json:
    logs = encode_log_records(item for item in items if item.log_record is not None)
    traces = encode_spans(item for item in items if item.span is not None)
    return {"type": "export", "logs": b64encode(logs).decode(), "traces": b64encode(traces).decode()}
