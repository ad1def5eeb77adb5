"""The SDK's own OpenTelemetry tracer, connected to whatever tracing the app has."""

from collections.abc import Sequence
from functools import cache

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import Link, NonRecordingSpan, Span, SpanContext, TraceFlags

from untaken._delivery.otlp import INSTRUMENTATION_SCOPE
from untaken._ids import id_generator

# Every limit is given, so that none is read from the app's environment variables.
_SPAN_LIMITS = SpanLimits(
    max_attributes=SpanLimits.UNSET,
    max_span_attributes=SpanLimits.UNSET,
    max_attribute_length=SpanLimits.UNSET,
    max_span_attribute_length=SpanLimits.UNSET,
    max_event_attributes=128,
    max_link_attributes=128,
    max_events=128,
    max_links=128,
)


class Tracing:
    """A tracer that samples everything, and shares the resource and the span processors of the app's provider."""

    def __init__(self, app_provider: trace.TracerProvider, *, is_recording: bool | None = None) -> None:
        """If `is_recording` is given, it overrides `OTEL_SDK_DISABLED`."""
        self.app_provider = app_provider
        # The app's provider may be a proxy that holds the real one.
        real_provider = getattr(app_provider, "provider", app_provider)
        # OpenTelemetry has no public way to reach a provider's processors.
        self._app_processor = getattr(real_provider, "_active_span_processor", None)
        app_resource = getattr(real_provider, "resource", None)
        self.resource = app_resource if isinstance(app_resource, Resource) else Resource.create()

        provider = TracerProvider(
            sampler=ALWAYS_ON,
            resource=self.resource,
            shutdown_on_exit=False,
            active_span_processor=self._app_processor,
            id_generator=id_generator,
            span_limits=_SPAN_LIMITS,
        )
        if is_recording is not None:
            provider._disabled = not is_recording
        self._tracer = provider.get_tracer(INSTRUMENTATION_SCOPE)

    @staticmethod
    @cache
    def for_replay(*, is_recording: bool) -> "Tracing":
        """A tracer whose spans never reach the app's processors.

        A replay sets `OTEL_SDK_DISABLED` to silence the app's providers, and that must not disable this one.
        """
        return Tracing(trace.NoOpTracerProvider(), is_recording=is_recording)

    @property
    def app_has_span_processors(self) -> bool:
        return bool(getattr(self._app_processor, "_span_processors", None))

    def start_span(self, name: str, parent: Context, start_time: int | None, links: Sequence[Link]) -> Span:
        if not isinstance(self._tracer, trace.NoOpTracer):
            return self._tracer.start_span(name, parent, links=links, start_time=start_time)

        # Recording is disabled, but approvals and carriers still need ids.
        trace_id = trace.get_current_span(parent).get_span_context().trace_id or id_generator.generate_trace_id()
        span_id = id_generator.generate_span_id()
        span_context = SpanContext(trace_id, span_id, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))
        return NonRecordingSpan(span_context)
