"""The ambient state of the current run. It is stored in the OpenTelemetry context, and propagates with that."""

import os
import re
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol, cast

from opentelemetry import baggage, context, trace
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.context import Context
from opentelemetry.propagators.composite import CompositePropagator
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from untaken._agent_state import AgentState, DecisionRef
from untaken._delivery.export_queue import RunKey
from untaken._serialization import replace_surrogates
from untaken._span_recorder import SpanRecorder
from untaken._sync_async import Caller
from untaken._tool_call import ToolCall
from untaken._vocabulary import ErrorClass, SpanKind, Status

CARRIER_KEYS = ("traceparent", "tracestate", "baggage")
RUN_BAGGAGE_KEYS = ("untaken.run_id", "untaken.site", "untaken.decision")
PROPAGATOR = CompositePropagator([TraceContextTextMapPropagator(), W3CBaggagePropagator()])

_CONTEXT_KEY = context.create_key("untaken")
_SPAN_ID_PATTERN = re.compile("[0-9a-f]{16}")


class EnclosingAction(Protocol):
    """The members of `Action` that the code inside its tool uses. That class describes each one."""

    recorder: SpanRecorder
    status: Status | None
    error_class: ErrorClass | None
    mutation_id: object
    entities: list[object]

    def wraps(self, call: ToolCall) -> bool: ...

    async def run_wrapped_tool(
        self, caller: Caller, run_context: "RunContext", call: ToolCall, invoke: Callable[[Mapping[str, Any]], Any]
    ) -> Any: ...

    async def recheck(self, caller: Caller, arguments: Mapping[str, Any]) -> None: ...


class EnclosingDecision(Protocol):
    """The members of `OpenDecision` that its chooser or its model call uses. That class describes each one."""

    recorder: SpanRecorder
    state_ref: str | None
    model: str | None


@dataclass(frozen=True, slots=True)
class RunContext:
    """Where in a run the current code is."""

    agent: AgentState
    site: str
    """The parent of the sites that are allocated here."""
    span: Span
    """The nearest enclosing span of the SDK."""
    choice: DecisionRef | None = None
    """The decision of the enclosing `with choice:` block."""
    action: EnclosingAction | None = None
    """The action whose tool is running."""
    decision: EnclosingDecision | None = None
    """The decision whose chooser or model is running."""
    is_in_observation: bool = False
    """True while an observation's function or simulator is running."""
    inner_searches: list[Any] | None = None
    """Inside a retrieval, where an adapter lists what the searches within it found. They get no spans of their own."""

    def allocate_site(self, name: str) -> str:
        return self.agent.allocate_site(self.site, name)

    def start_span(self, kind: SpanKind, name: str, site: str | None, start_time: int | None = None) -> SpanRecorder:
        return SpanRecorder(kind, name, self.parent_otel_context(), self.agent.run, site=site, start_time=start_time)

    def nested(self, recorder: SpanRecorder, site: str) -> "RunContext":
        """The context for the code that runs inside the recorder's span."""
        return RunContext(self.agent, site, recorder.span, self.choice, self.action, self.decision)

    def activate(self) -> "AttachedContext":
        """Makes this context current for a `with` block, in any task or thread."""
        return AttachedContext(self.to_otel_context())

    def parent_otel_context(self) -> Context:
        """The current OpenTelemetry context, with the span that should be the parent of a new span.

        That is the current span, which may be the app's, if it belongs to this run. Otherwise it is `self.span`.
        """
        current = context.get_current()
        current_span = trace.get_current_span(current)
        if current_span is self.span:
            return current
        span_context = current_span.get_span_context()
        is_in_run = span_context.trace_id == self.agent.run.trace_id
        is_in_other_context = current.get(_CONTEXT_KEY, self) is not self
        # A span that the app's sampler dropped never reaches the server, so it cannot be a parent.
        if is_in_run and span_context.trace_flags.sampled and not is_in_other_context:
            return current
        return trace.set_span_in_context(self.span)

    def to_otel_context(self, base: Context | None = None) -> Context:
        """Adds this run context, its span and its baggage to `base`, or to the current OpenTelemetry context."""
        otel_context = trace.set_span_in_context(self.span, base)
        outer = cast("RunContext | None", otel_context.get(_CONTEXT_KEY))
        if outer is None or outer.agent.run is not self.agent.run:
            otel_context = baggage.set_baggage("untaken.run_id", f"{self.agent.run.trace_id:032x}", otel_context)
        if outer is None or outer.choice is not self.choice:
            otel_context = baggage.remove_baggage("untaken.decision", otel_context)
            if self.choice is not None:
                otel_context = baggage.set_baggage("untaken.decision", self.choice.span_id, otel_context)
        otel_context = baggage.set_baggage("untaken.site", replace_surrogates(self.site), otel_context)
        return context.set_value(_CONTEXT_KEY, self, _move_run_baggage_first(otel_context))

    def to_otel_context_keeping_span(self, base: Context) -> Context:
        """Like `to_otel_context`, except that the span of `base` stays the current span."""
        return trace.set_span_in_context(trace.get_current_span(base), self.to_otel_context(base))


def _move_run_baggage_first(otel_context: Context) -> Context:
    """Puts the run's entries first, because a propagator or a proxy may drop baggage past 64 entries or 8,192 bytes."""
    entries = baggage.get_all(otel_context)
    ordered_keys = sorted(entries, key=lambda key: key not in RUN_BAGGAGE_KEYS)
    if ordered_keys == list(entries):
        return otel_context
    reordered = baggage.clear(otel_context)
    for key in ordered_keys:
        reordered = baggage.set_baggage(key, entries[key], reordered)
    return reordered


class AttachedContext:
    """Makes an OpenTelemetry context current for a `with` block."""

    __slots__ = ("_otel_context", "_token")

    def __init__(self, otel_context: Context) -> None:
        self._otel_context = otel_context

    def __enter__(self) -> None:
        self._token = context.attach(self._otel_context)

    def __exit__(self, *_: object) -> None:
        context.detach(self._token)


@dataclass(frozen=True)
class ThreadFallback:
    """The run context that an adapter gives to a thread, for use while the thread has none of its own."""

    run_context: RunContext
    run_ended: threading.Event | None = None
    """Set when the run ends, for a thread that may outlive the run and go on to other work."""

    def is_valid(self) -> bool:
        return self.run_ended is None or not self.run_ended.is_set()


thread_fallback: ContextVar[ThreadFallback | None] = ContextVar("untaken.thread_fallback", default=None)


def current_run_context() -> RunContext | None:
    """Returns `None` outside any run."""
    otel_context = context.get_current()
    if _CONTEXT_KEY in otel_context:
        return cast("RunContext | None", otel_context[_CONTEXT_KEY])
    fallback = thread_fallback.get()
    if fallback is not None and fallback.is_valid():
        return fallback.run_context
    # The app's own instrumentation may have extracted a run from an incoming request.
    return remote_run_context(otel_context) or _context_from_environment


def without_run(otel_context: Context) -> Context:
    """A copy of the context for which `current_run_context` returns `None`, whatever the fallbacks are."""
    return context.set_value(_CONTEXT_KEY, None, otel_context)


def extract_otel_context(carrier: Mapping[str, str]) -> Context:
    return PROPAGATOR.extract(carrier, Context())


def remote_run_context(otel_context: Context) -> RunContext | None:
    """The run that an OpenTelemetry context from another process names, if it names one."""
    entries = baggage.get_all(otel_context)
    parent = trace.get_current_span(otel_context).get_span_context()
    if not parent.is_valid or entries.get("untaken.run_id") != f"{parent.trace_id:032x}":
        return None

    site = str(entries.get("untaken.site") or "hop")
    agent = _remote_agent(parent.trace_id, site)
    if not agent.run.span_id:
        agent.run = RunKey(parent.trace_id, parent.span_id)

    decision_id = str(entries.get("untaken.decision"))
    choice = DecisionRef(decision_id) if _SPAN_ID_PATTERN.fullmatch(decision_id) else None
    sampled_parent = SpanContext(
        parent.trace_id,
        parent.span_id,
        is_remote=True,
        trace_flags=TraceFlags(TraceFlags.SAMPLED),
        trace_state=parent.trace_state,
    )
    return RunContext(agent, site, NonRecordingSpan(sampled_parent), choice)


@lru_cache(maxsize=1024)
def _remote_agent(trace_id: int, site: str) -> AgentState:
    """The agent for the receiving side of a hop. It is cached, so that the steps under one site share site counts."""
    workflow_name = site.partition("/")[0]
    return AgentState(RunKey(trace_id, span_id=0), name=workflow_name, site=site)


def is_inherited_from_parent_process(run_context: RunContext) -> bool:
    """True if this is the context that the process was forked or started in, and not one that it opened itself."""
    inherited = _context_at_fork or _context_from_environment
    return inherited is not None and inherited.span is run_context.span


def _read_context_from_environment() -> RunContext | None:
    carrier = {key: os.environ[key.upper()] for key in CARRIER_KEYS if key.upper() in os.environ}
    return remote_run_context(extract_otel_context(carrier))


def _remember_context_at_fork() -> None:
    global _context_at_fork
    _context_at_fork = cast("RunContext | None", context.get_value(_CONTEXT_KEY))


_context_from_environment = _read_context_from_environment()
_context_at_fork: RunContext | None = None
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_remember_context_at_fork)
