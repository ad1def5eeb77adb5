"""Encodes items as OTLP requests.

OpenTelemetry's own encoders are not used: the one for logs has no stable interface, and the one for spans loses a
whole batch to one bad string and costs more than the rest of the SDK.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.sdk.trace import ReadableSpan

from untaken._delivery.backlog import Item
from untaken._values import to_line, valid

SCOPE = "untaken"


def encode_spans(items: Iterable[Item]) -> bytes:
    request = ExportTraceServiceRequest()
    for resource, group in groupby(items, key=lambda item: item.resource):
        entry = request.resource_spans.add(schema_url=resource.schema_url)
        _put_all(entry.resource.attributes, resource.attributes)
        spans = entry.scope_spans.add(scope={"name": SCOPE}).spans
        for item in group:
            if item.span is not None:
                _put_span(spans.add(), item.span)
    return request.SerializeToString()


def encode_records(items: Iterable[Item]) -> bytes:
    request = ExportLogsServiceRequest()
    for resource, group in groupby(items, key=lambda item: item.resource):
        entry = request.resource_logs.add(schema_url=resource.schema_url)
        _put_all(entry.resource.attributes, resource.attributes)
        records = entry.scope_logs.add(scope={"name": SCOPE}).log_records
        for item in group:
            if (record := item.record) is not None:
                encoded = records.add(
                    event_name=record.event,
                    trace_id=item.run.trace_id.to_bytes(16, "big"),
                    span_id=record.span_id.to_bytes(8, "big"),
                    time_unix_nano=record.time,
                )
                _put_all(encoded.attributes, record.attributes)
    return request.SerializeToString()


def _put_span(encoded: Span, span: ReadableSpan) -> None:
    if (context := span.get_span_context()) is not None:
        encoded.trace_id = context.trace_id.to_bytes(16, "big")
        encoded.span_id = context.span_id.to_bytes(8, "big")
        encoded.trace_state = context.trace_state.to_header()
    if span.parent is not None:
        encoded.parent_span_id = span.parent.span_id.to_bytes(8, "big")
    encoded.name = valid(span.name)
    encoded.kind = Span.SPAN_KIND_INTERNAL
    encoded.start_time_unix_nano = span.start_time or 0
    encoded.end_time_unix_nano = span.end_time or 0
    encoded.status.code = span.status.status_code.value  # type: ignore[assignment]
    encoded.status.message = valid(span.status.description or "")
    _put_all(encoded.attributes, span.attributes)
    for event in span.events:
        _put_all(
            encoded.events.add(name=valid(event.name), time_unix_nano=event.timestamp).attributes, event.attributes
        )
    for link in span.links:
        trace_id, span_id = link.context.trace_id.to_bytes(16, "big"), link.context.span_id.to_bytes(8, "big")
        _put_all(encoded.links.add(trace_id=trace_id, span_id=span_id).attributes, link.attributes)


def _put_all(encoded: Any, attributes: Mapping[str, Any] | None) -> None:
    for key, value in (attributes or {}).items():
        _put(encoded.add(key=valid(key)).value, value)


def _put(encoded: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        encoded.string_value = valid(value)
    elif isinstance(value, bool):
        encoded.bool_value = value
    elif isinstance(value, int) and value.bit_length() < 64:
        encoded.int_value = value
    elif isinstance(value, float):
        encoded.double_value = value
    elif isinstance(value, bytes):
        encoded.bytes_value = value
    elif isinstance(value, Mapping):
        _put_all(encoded.kvlist_value.values, value)
    elif isinstance(value, Sequence):
        encoded.array_value.SetInParent()
        for item in value:
            _put(encoded.array_value.values.add(), item)
    elif value is not None:
        encoded.string_value = to_line(value)[0]
