"""Encodes spans and log records as OTLP requests.

OpenTelemetry's own encoders are not used. Its log encoder has no stable interface. Its span encoder loses a whole batch
to one bad string, and costs more than the rest of the SDK.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.sdk.trace import ReadableSpan

from untaken._delivery.export_queue import ExportItem
from untaken._serialization import replace_surrogates, to_line

INSTRUMENTATION_SCOPE = "untaken"

_TRACE_ID_BYTES = 16
_SPAN_ID_BYTES = 8


def encode_spans(items: Iterable[ExportItem]) -> bytes:
    request = ExportTraceServiceRequest()
    for resource, resource_items in groupby(items, key=lambda item: item.resource):
        resource_spans = request.resource_spans.add(schema_url=resource.schema_url)
        _write_attributes(resource_spans.resource.attributes, resource.attributes)
        spans = resource_spans.scope_spans.add(scope={"name": INSTRUMENTATION_SCOPE}).spans
        for item in resource_items:
            if item.span is not None:
                _write_span(spans.add(), item.span)
    return request.SerializeToString()


def encode_log_records(items: Iterable[ExportItem]) -> bytes:
    request = ExportLogsServiceRequest()
    for resource, resource_items in groupby(items, key=lambda item: item.resource):
        resource_logs = request.resource_logs.add(schema_url=resource.schema_url)
        _write_attributes(resource_logs.resource.attributes, resource.attributes)
        log_records = resource_logs.scope_logs.add(scope={"name": INSTRUMENTATION_SCOPE}).log_records
        for item in resource_items:
            log_record = item.log_record
            if log_record is None:
                continue
            target = log_records.add(
                event_name=log_record.event_name,
                trace_id=item.run.trace_id.to_bytes(_TRACE_ID_BYTES, "big"),
                span_id=log_record.span_id.to_bytes(_SPAN_ID_BYTES, "big"),
                time_unix_nano=log_record.time_ns,
            )
            _write_attributes(target.attributes, log_record.attributes)
    return request.SerializeToString()


def _write_span(target: Span, span: ReadableSpan) -> None:
    span_context = span.get_span_context()
    if span_context is not None:
        target.trace_id = span_context.trace_id.to_bytes(_TRACE_ID_BYTES, "big")
        target.span_id = span_context.span_id.to_bytes(_SPAN_ID_BYTES, "big")
        target.trace_state = span_context.trace_state.to_header()
    if span.parent is not None:
        target.parent_span_id = span.parent.span_id.to_bytes(_SPAN_ID_BYTES, "big")
    target.name = replace_surrogates(span.name)
    target.kind = Span.SPAN_KIND_INTERNAL
    target.start_time_unix_nano = span.start_time or 0
    target.end_time_unix_nano = span.end_time or 0
    target.status.code = span.status.status_code.value  # type: ignore[assignment]
    target.status.message = replace_surrogates(span.status.description or "")
    _write_attributes(target.attributes, span.attributes)

    for event in span.events:
        target_event = target.events.add(name=replace_surrogates(event.name), time_unix_nano=event.timestamp)
        _write_attributes(target_event.attributes, event.attributes)
    for link in span.links:
        target_link = target.links.add(
            trace_id=link.context.trace_id.to_bytes(_TRACE_ID_BYTES, "big"),
            span_id=link.context.span_id.to_bytes(_SPAN_ID_BYTES, "big"),
        )
        _write_attributes(target_link.attributes, link.attributes)


def _write_attributes(target: Any, attributes: Mapping[str, Any] | None) -> None:
    for key, value in (attributes or {}).items():
        entry = target.add(key=replace_surrogates(key))
        _write_value(entry.value, value)


def _write_value(target: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        target.string_value = replace_surrogates(value)
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int) and value.bit_length() < 64:
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, bytes):
        target.bytes_value = value
    elif isinstance(value, Mapping):
        _write_attributes(target.kvlist_value.values, value)
    elif isinstance(value, Sequence):
        target.array_value.SetInParent()  # Without this, an empty list would be encoded as no value.
        for element in value:
            _write_value(target.array_value.values.add(), element)
    elif value is not None:
        target.string_value = to_line(value).text
