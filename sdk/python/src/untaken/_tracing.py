"""The SDK's own tracer, joined to whatever tracing the app has."""

from collections.abc import Sequence
from functools import cache

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import Link, NonRecordingSpan, Span, SpanContext, TraceFlags

from untaken._delivery.otlp import SCOPE
from untaken._ids import ids

_NO_LIMIT = SpanLimits.UNSET
_LIMITS = SpanLimits(
    max_attributes=_NO_LIMIT,
    max_span_attributes=_NO_LIMIT,
    max_attribute_length=_NO_LIMIT,
    max_span_attribute_length=_NO_LIMIT,
    max_event_attributes=128,
    max_link_attributes=128,
    max_events=128,
    max_links=128,
)


class Tracing:
    """A provider that samples everything, and shares the resource and the span processors of the app's."""

    def __init__(self, app: trace.TracerProvider, *, is_recording: bool | None = None) -> None:
        self.app = app
        # OpenTelemetry has no public way to reach a provider's processors. A proxy may hold the real `provider`.
        inner = getattr(app, "provider", app)
        self._processor = getattr(inner, "_active_span_processor", None)
        resource = getattr(inner, "resource", None)
        self.resource = resource if isinstance(resource, Resource) else Resource.create()
        provider = TracerProvider(
            sampler=ALWAYS_ON,
            resource=self.resource,
            shutdown_on_exit=False,
            active_span_processor=self._processor,
            id_generator=ids,
            span_limits=_LIMITS,
        )
        if is_recording is not None:
            provider._disabled = not is_recording  # A replay sets OTEL_SDK_DISABLED, for the app's providers alone.
        self._tracer = provider.get_tracer(SCOPE)

    @staticmethod
    @cache
    def apart(*, is_recording: bool) -> "Tracing":
        """For rollouts, whose spans must not reach the app's processors."""
        return Tracing(trace.NoOpTracerProvider(), is_recording=is_recording)

    @property
    def app_has_spans(self) -> bool:
        return bool(getattr(self._processor, "_span_processors", None))

    def start(self, name: str, parent: Context, start_time: int | None, links: Sequence[Link]) -> Span:
        if not isinstance(self._tracer, trace.NoOpTracer):
            return self._tracer.start_span(name, parent, links=links, start_time=start_time)
        # Where nothing is recorded, approvals and carriers still need ids.
        trace_id = trace.get_current_span(parent).get_span_context().trace_id or ids.generate_trace_id()
        return NonRecordingSpan(SpanContext(trace_id, ids.generate_span_id(), False, TraceFlags(TraceFlags.SAMPLED)))
