"""Builds one span of the SDK and its payload."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import Link, StatusCode

from untaken._delivery.export_queue import ExportItem, LogRecord, RunKey
from untaken._process import process
from untaken._serialization import (
    MAX_LINE_BYTES,
    JsonConverter,
    SerializedText,
    error_message,
    replace_surrogates,
    to_json,
    to_line,
)
from untaken._vocabulary import SpanKind

# About how many bytes a span takes on the wire, apart from its longer texts.
_BASE_SPAN_BYTES = 600
# Every other kind of span sends a payload even if it is empty, so that the server can tell when one was lost.
_KINDS_WITH_OPTIONAL_PAYLOAD = ("decision", "upstream")


class SpanRecorder:
    """Starts a span, collects its attributes and its payload, and exports both when it ends.

    Any tracing backend may see the attributes, so they must hold no raw data. Raw data belongs in the payload.
    """

    __slots__ = (
        "_attributes",
        "_cut_keys",
        "_payload",
        "_size",
        "_tracing",
        "consumed",
        "export_item",
        "run",
        "span",
        "span_id",
    )

    def __init__(
        self,
        kind: SpanKind,
        name: str,
        parent: Context,
        run: RunKey | None,
        *,
        site: str | None = None,
        start_time: int | None = None,
        links: Sequence[Link] = (),
    ) -> None:
        """`run` is `None` for the first span of a run."""
        self._tracing = process.tracing()
        self.span = self._tracing.start_span(replace_surrogates(name), parent, start_time, links)
        span_context = self.span.get_span_context()
        self.span_id = f"{span_context.span_id:016x}"
        self.run = run or RunKey(span_context.trace_id, span_context.span_id)
        self.consumed: list[str] = []
        """The span ids of the observations and results that this step uses."""
        self.export_item: ExportItem | None = None
        """Set when the span ends, unless recording is disabled."""
        self._attributes: dict[str, Any] = {"untaken.schema": 1, "untaken.kind": kind}
        self._payload: dict[str, str | list[str]] = {}
        self._cut_keys: list[str] = []
        self._size = _BASE_SPAN_BYTES
        self.set_attribute("untaken.site", site)

    def set_attribute(self, key: str, value: object) -> None:
        """Does nothing for `None`. A value that is not text or a 64-bit integer is converted to a line of text."""
        if value is None:
            return
        if type(value) is str:
            self._attributes[key] = replace_surrogates(value)
            self._size += len(value)
        elif type(value) is int and value.bit_length() < 64:
            self._attributes[key] = value
        else:
            self._attributes[key] = to_line(value).text

    def set_float_attribute(self, key: str, value: float | None) -> None:
        if value is not None:
            self._attributes[key] = value

    def set_list_attribute(self, key: str, values: Iterable[object]) -> None:
        lines = [to_line(value).text for value in values]
        if lines:
            self._attributes[key] = lines

    def set_payload_json(self, key: str, value: object, converter: JsonConverter | None = None) -> None:
        self._set_payload_text(key, to_json(value, converter))

    def set_payload_json_if_lossless(self, key: str, value: object) -> None:
        """Leaves out a value that would be cut. Use it if the span has a complete redacted copy, which says more."""
        serialized = to_json(value)
        if serialized.is_lossy:
            self.mark_cut(key)
        else:
            self._set_payload_text(key, serialized)

    def set_payload_line(self, key: str, value: object, max_bytes: int = MAX_LINE_BYTES) -> None:
        """Does nothing for `None`."""
        if value is not None:
            self._set_payload_text(key, to_line(value, max_bytes))

    def set_payload_list(self, key: str, values: Iterable[object]) -> None:
        lines = [to_line(value).text for value in values]
        if lines:
            self._payload[key] = lines
            self._size += sum(len(line) for line in lines)

    def mark_cut(self, key: str) -> None:
        """Lists the key in `untaken.cut`, which says that part of its value was lost."""
        if key not in self._cut_keys:
            self._cut_keys.append(key)

    def mark_failed(self, error: BaseException | None) -> None:
        self.span.set_status(StatusCode.ERROR)
        if error is not None:
            self.set_attribute("error.type", type(error).__qualname__)
            self.set_payload_line("untaken.error.message", error_message(error))

    def end(self, *, is_consequential: bool = False, end_time: int | None = None) -> None:
        if self.consumed:
            self._attributes["untaken.consumed"] = list(dict.fromkeys(self.consumed))
        if self._cut_keys:
            self._attributes["untaken.cut"] = self._cut_keys
        end_time = end_time or time.time_ns()
        self.span.set_attributes(self._attributes)
        self.span.end(end_time)
        if not isinstance(self.span, ReadableSpan):
            return  # Recording is disabled.

        log_record = None
        if self._payload or self._attributes["untaken.kind"] not in _KINDS_WITH_OPTIONAL_PAYLOAD:
            log_record = LogRecord("untaken.payload", int(self.span_id, 16), end_time, self._payload)
        self._payload = {}
        self.export_item = ExportItem(
            run=self.run,
            resource=self._tracing.resource,
            span=self.span,
            log_record=log_record,
            size=self._size,
            is_consequential=is_consequential,
            is_exported_by_app=self._tracing.app_has_span_processors,
        )
        process.export(self.export_item)

    def end_as_upstream(self, name: str) -> None:
        """Ends the span as an empty `upstream` span. It cannot be discarded, because other spans are its children."""
        self.span.update_name(replace_surrogates(name))
        self._attributes = {"untaken.schema": 1, "untaken.kind": "upstream"}
        self._payload = {}
        self._cut_keys = []
        self.consumed = []
        self.end(is_consequential=True)

    def _set_payload_text(self, key: str, serialized: SerializedText) -> None:
        self._payload[key] = serialized.text
        self._size += len(serialized.text)
        if serialized.is_lossy:
            self.mark_cut(key)
