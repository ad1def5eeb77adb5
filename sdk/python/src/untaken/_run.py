"""Opens and ends the parts of a run. A part is one `run` span, from the start or a resume to the end or a pause."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Final, TypeVar

from opentelemetry import context, trace
from opentelemetry.trace import Link, NonRecordingSpan, SpanContext, TraceFlags

from untaken._agent_state import AgentState, DecisionRef, state_lock
from untaken._approval import Ask
from untaken._errors import ApprovalRequired
from untaken._policy.rules import Policy
from untaken._replay import REPLAYING
from untaken._replay.client import replay_client
from untaken._run_context import AttachedContext, RunContext, current_run_context, is_inherited_from_parent_process
from untaken._serialization import to_line
from untaken._span_recorder import SpanRecorder
from untaken._sync_async import unwrap_error
from untaken._worker_marker import WorkerMarker, finish_process_part

T = TypeVar("T")

ABSENT: Final[Any] = object()
"""Marks a value that was not given, where `None` is a valid value."""

_MAX_REMEMBERED_TRACES = 50_000
# The traces that a run of this process already uses, least recently seen first.
_claimed_trace_ids: OrderedDict[int, None] = OrderedDict()


@dataclass(frozen=True)
class RunOptions:
    """The settings in force for a run. A sub-agent inherits each one that it does not set."""

    policy: Policy | None = None
    ask: Ask | None = None
    observe_only: bool | None = None

    def apply_to(self, agent: AgentState) -> None:
        defaults = agent.parent or agent
        agent.policy = self.policy or defaults.policy
        agent.ask = self.ask or defaults.ask
        agent.observe_only = defaults.observe_only if self.observe_only is None else self.observe_only


class Rules(RunOptions):
    """The name under which `bind` pickles `RunOptions`. Apps may store pickles, so it must not move or be renamed."""


INHERIT_ALL: Final = RunOptions()


class RunPart:
    """One `run` span and its agent. Opening, activating and ending it may each happen in a different task or thread."""

    def __init__(
        self, recorder: SpanRecorder, agent: AgentState, options: RunOptions, choice: DecisionRef | None
    ) -> None:
        options.apply_to(agent)
        self.agent = agent
        self.run_context = RunContext(agent, agent.site, recorder.span, choice)
        self.is_workflow = True
        """False for the run that is made for a single step outside any workflow."""
        self._recorder = recorder
        self._is_outermost_in_process = agent.parent is None
        self._marker: WorkerMarker | None = None
        self._has_ended = False
        recorder.set_attribute("untaken.workflow", agent.name)
        recorder.set_list_attribute("untaken.plan", agent.plan or ())

    @classmethod
    def open(
        cls,
        name: str,
        *,
        plan: Sequence[str] | None = None,
        options: RunOptions = INHERIT_ALL,
        start_time: int | None = None,
    ) -> "RunPart":
        """Starts a new run or, inside a run, a sub-agent."""
        outer = current_run_context()
        if outer is None:
            recorder = _start_root_span(name, start_time)
            agent = AgentState(recorder.run, name, site=name, plan=plan)
            return cls(recorder, agent, options, choice=None)

        site = outer.allocate_site(name)
        parent = outer.agent
        agent = AgentState(
            parent.run, name, site, parent=parent, plan=plan, answered_approvals=parent.answered_approvals
        )
        recorder = outer.start_span("run", name, site, start_time)
        part = cls(recorder, agent, options, outer.choice)
        if is_inherited_from_parent_process(outer):
            part._is_outermost_in_process = True
            part._marker = WorkerMarker.announce_if_daemon(agent.run)
        return part

    @classmethod
    def reopen(
        cls, agent: AgentState, *, options: RunOptions = INHERIT_ALL, choice: DecisionRef | None = None
    ) -> "RunPart":
        """Continues the run of an agent from `AgentState.from_json`, with a new span under the run's first span."""
        run = agent.run
        first_span = SpanContext(run.trace_id, run.span_id, is_remote=True, trace_flags=TraceFlags(TraceFlags.SAMPLED))
        parent = trace.set_span_in_context(NonRecordingSpan(first_span))
        recorder = SpanRecorder("run", agent.name, parent, run, site=agent.site, links=_links_to_current_span())
        return cls(recorder, agent, options, choice)

    def record_start(
        self, *, principal: object = None, session: object = None, user: object = None, input: object = ABSENT
    ) -> None:
        """Records who the run is for, and its input."""
        if session is not None:
            self._recorder.set_attribute("session.id", to_line(session).text)
        self._recorder.set_payload_line("untaken.principal", principal)
        self._recorder.set_payload_line("user.id", user)
        if input is not ABSENT:
            self._recorder.set_payload_json("untaken.input", input)

    def activate(self) -> AttachedContext:
        return self.run_context.activate()

    def end(self, *, output: object = ABSENT, error: BaseException | None = None) -> None:
        """Ends the span. Later calls do nothing. To end the part as paused, set `agent.is_paused` first."""
        with state_lock:
            if self._has_ended:
                return
            self._has_ended = True

        recorder = self._recorder
        is_stopped_by_replay = REPLAYING and replay_client.has_stopped
        inferred_status = None
        if error is not None and _is_failure(error) and not is_stopped_by_replay:
            recorder.mark_failed(unwrap_error(error))
            inferred_status = "failed"
        if self.agent.is_paused or isinstance(error, ApprovalRequired):
            inferred_status = "awaiting_approval"
        status = self.agent.outcome or inferred_status

        recorder.set_attribute("untaken.result.status", "unknown" if is_stopped_by_replay else status)
        if self.agent.conversation_state:
            recorder.set_payload_json("untaken.state", self.agent.conversation_state)
        if output is not ABSENT:
            recorder.set_payload_json("untaken.output", output)
        recorder.end(is_consequential=True)

        if self._is_outermost_in_process:
            finish_process_part(self._marker)
        if REPLAYING and self.agent.parent is None:
            replay_client.record_run_status(self.agent.run.trace_id, status or "success", is_workflow=self.is_workflow)


async def run_step(name: str, step: Callable[[RunContext], Awaitable[T]], start_time: int | None = None) -> T:
    """Runs one step, such as a decision or a tool call, in the current run. Outside a run it starts one of its own."""
    run_context = current_run_context()
    if run_context is None:
        return await _run_step_in_new_run(name, step, start_time)
    if not is_inherited_from_parent_process(run_context):
        return await step(run_context)

    # This process inherited the run and opened no workflow, so it cannot tell whether another step will follow.
    marker = WorkerMarker.announce_if_daemon(run_context.agent.run)
    try:
        return await step(run_context)
    finally:
        finish_process_part(marker)


async def _run_step_in_new_run(name: str, step: Callable[[RunContext], Awaitable[T]], start_time: int | None) -> T:
    part = RunPart.open(name, start_time=start_time)
    part.is_workflow = False
    try:
        with part.activate():
            return await step(part.run_context)
    except BaseException as error:
        part.end(error=error)
        raise
    finally:
        part.end()


def _start_root_span(name: str, start_time: int | None) -> SpanRecorder:
    """Starts a run's first span in the current trace if the run can have that trace, and otherwise in a new trace."""
    current_span = trace.get_current_span().get_span_context()
    if current_span.is_valid and current_span.trace_flags.sampled:
        is_first_run_in_trace = _claim_trace(current_span.trace_id)
        if is_first_run_in_trace:
            return SpanRecorder("run", name, context.get_current(), run=None, site=name, start_time=start_time)

    no_parent = trace.set_span_in_context(trace.INVALID_SPAN)
    links = _links_to_current_span()
    recorder = SpanRecorder("run", name, no_parent, run=None, site=name, start_time=start_time, links=links)
    _claim_trace(recorder.run.trace_id)
    return recorder


def _claim_trace(trace_id: int) -> bool:
    """Returns true if no run has claimed the trace before. A run's id is its trace id, so a trace holds one run."""
    with state_lock:
        is_first = trace_id not in _claimed_trace_ids
        _claimed_trace_ids[trace_id] = None
        _claimed_trace_ids.move_to_end(trace_id)
        if len(_claimed_trace_ids) > _MAX_REMEMBERED_TRACES:
            _claimed_trace_ids.popitem(last=False)
        return is_first


def _links_to_current_span() -> list[Link]:
    current_span = trace.get_current_span().get_span_context()
    return [Link(current_span)] if current_span.is_valid else []


def _is_failure(error: BaseException) -> bool:
    if isinstance(error, SystemExit):
        return bool(error.code)
    return not isinstance(error, (ApprovalRequired, GeneratorExit))
