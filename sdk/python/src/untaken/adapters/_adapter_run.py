"""The base class of every adapter's run. An adapter reports model calls, tool calls, pauses and answers to it."""

import threading
from collections.abc import Awaitable, Callable, Container, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeVar

from typing_extensions import Self

from untaken._action import Action, run_action
from untaken._agent_state import DecisionRef, state_lock
from untaken._approval import Answer, PendingApproval
from untaken._approval_flow import ApprovalBoundary, ask_for_approval, record_answer, record_request
from untaken._authorization import Authorization, check_call, policy_for_call
from untaken._boundary import run_boundary
from untaken._declaration import Tool
from untaken._errors import Denied
from untaken._policy.rules import has_check_for_tool
from untaken._replay import REPLAYING
from untaken._replay.client import effective_policy
from untaken._run import ABSENT, RunOptions, RunPart
from untaken._run_context import RunContext, ThreadFallback, current_run_context
from untaken._serialization import Json
from untaken._sync_async import Caller, call_async, call_sync, run_sync
from untaken._tool_call import Attempt, ToolCall
from untaken._verdict import Verdict

from . import _reason, _threads
from ._bookmark import Bookmark
from ._model_turn import ToolDecision, is_in_model_call, verdict_if_closed
from ._open_approvals import InterruptedCall, OpenApproval, OpenApprovals
from ._options import Options, declared_tools
from ._proposed_call import ProposedCall, ResultCodec, ToolInfo

T = TypeVar("T")

UNANSWERED = Answer(granted=False, expired=True)

_current: ContextVar["AdapterRun | None"] = ContextVar("untaken.adapters.run", default=None)


class _Paused(Exception):
    """A tool's result says that an agent inside the tool is waiting for an approval."""


class _CheckedCall(NamedTuple):
    call: ProposedCall
    verdict: Verdict | None


class AdapterRun:
    """One invocation of a framework's agent, which is one part of a run."""

    pause_types: ClassVar[tuple[type[BaseException], ...]] = ()
    """The exceptions that the framework raises to pause."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.declared_tools = declared_tools(options)
        self.output: object = ABSENT
        self.approvals = OpenApprovals()
        self.decisions_by_call_id: dict[str, DecisionRef] = {}
        self.interrupted_calls: list[InterruptedCall] = []
        self._checked_calls: dict[str | None, _CheckedCall] = {}
        self._has_ended = threading.Event()

    @classmethod
    def current(cls) -> Self | None:
        """Returns the innermost adapter run, or `None` if there is none or it belongs to another adapter."""
        adapter_run = _current.get() or _find_in_run_context()
        return adapter_run if isinstance(adapter_run, cls) else None

    @classmethod
    def current_outside_model_call(cls) -> Self | None:
        """Like `current`, but `None` inside a model call. A framework's model methods often call one another."""
        return None if is_in_model_call() else cls.current()

    # The run

    @contextmanager
    def open(self, *, name: str | None, input: object, session: str | None, token: str | None) -> Iterator[None]:
        """Starts the run, or resumes it from `token`. The options override the framework's `name` and `session`."""
        options = self.options
        run_options = RunOptions(options.get("policy"), options.get("ask"), options.get("observe_only"))
        parts = self._reopen(token, run_options) if token else []
        is_resumed = bool(parts)
        if not is_resumed:
            workflow_name = options.get("name") or name or "agent"
            parts = [RunPart.open(workflow_name, plan=options.get("plan"), options=run_options)]

        self._part = parts[-1]
        self._part.agent.adapter_run = self
        _threads.install(AdapterRun._fallback_for_new_thread)
        self._part.record_start(
            principal=options.get("principal"),
            user=options.get("user"),
            session=options.get("session") or session,
            input=ABSENT if is_resumed or input is None else input,
        )
        with ExitStack() as stack:
            for part in parts:
                stack.enter_context(self._run_part(part))
            stack.callback(self._has_ended.set)
            reset_token = _current.set(self)
            stack.callback(_current.reset, reset_token)
            yield

    @contextmanager
    def open_subagent(self, name: str) -> Iterator[None]:
        """Records an agent that the framework runs as a tool."""
        with self._run_part(RunPart.open(name)):
            yield

    def pause(self) -> str:
        """Marks the run as awaiting approval, and returns the token from which `open` resumes it."""
        agent = self._part.agent
        agent.pause_with_ancestors()
        return Bookmark(agent.root, agent, self.approvals, self.decisions_by_call_id, self.interrupted_calls).encode()

    def ensure_active(self) -> AbstractContextManager[None]:
        """Makes this run current if it is not already. A call from outside the run would escape its policy."""
        return nullcontext() if AdapterRun.current() is self else self._part.activate()

    def _reopen(self, token: str, options: RunOptions) -> list[RunPart]:
        bookmark = Bookmark.decode(token)
        if bookmark is None:
            return []
        self.approvals = bookmark.approvals
        self.decisions_by_call_id = bookmark.decisions_by_call_id
        self.interrupted_calls = bookmark.interrupted_calls
        return bookmark.reopen(options)

    @contextmanager
    def _run_part(self, part: RunPart) -> Iterator[None]:
        try:
            with part.activate():
                yield
        except self.pause_types:
            raise
        except BaseException as error:
            part.end(error=error)
            raise
        finally:
            if self.approvals.count_awaited():
                part.agent.is_paused = True
            has_output = part is self._part and not part.agent.is_paused
            part.end(output=self.output if has_output else ABSENT)

    @property
    def _run_context(self) -> RunContext:
        return current_run_context() or self._part.run_context

    @staticmethod
    def _fallback_for_new_thread() -> ThreadFallback | None:
        adapter_run = AdapterRun.current_outside_model_call()
        if adapter_run is None:
            return None
        return ThreadFallback(adapter_run._run_context, adapter_run._has_ended)

    # The model

    def start_decision(self, tools: Mapping[str, ToolInfo]) -> ToolDecision:
        """Starts the decision that the next model call makes among these tools."""
        return ToolDecision(
            self._run_context,
            [self.declaration(name, info) for name, info in tools.items()],
            asks_for_reason=self._asks_for_reason,
            prompt_version=self.options.get("prompt_version"),
            decisions_by_call_id=self.decisions_by_call_id,
        )

    def declaration(self, name: str, info: ToolInfo) -> Tool:
        return self.declared_tools.get(name) or info.to_declaration(name)

    def make_proposed_call(
        self, call_id: str | None, name: str, arguments: object, own_parameters: Container[str], info: ToolInfo
    ) -> ProposedCall:
        reason_key = _reason.parameter_name(own_parameters) if self._asks_for_reason else None
        return ProposedCall.parse(call_id, self.declaration(name, info), arguments, reason_key)

    @property
    def _asks_for_reason(self) -> bool:
        return self.options.get("reason", True) and not self._run_context.agent.observe_only

    # Approvals

    async def check_ahead(self, caller: Caller, call: ProposedCall) -> OpenApproval | None:
        """Checks a call before the framework runs it. Returns the request for approval if the call has to wait."""
        run_context = self._run_context
        if run_context.agent.observe_only:
            return None
        if not self.is_checked(call):
            try:
                verdict = await check_call(caller, run_context, self._to_tool_call(call))
            except Exception:
                return None  # The check runs again for the action, which records its error.
            self._checked_calls[call.id] = _CheckedCall(call, verdict)
        verdict = self._cached_verdict(call)
        if verdict is None or verdict.outcome != "approve":
            return None

        approval = self._approval_covering(call)
        if approval is None:
            arguments = self.arguments_to_run(call)
            response = await ask_for_approval(caller, run_context, call.tool, arguments)
            if isinstance(response, PendingApproval):
                approval = OpenApproval(response, call.id, call.reason_key, has_paused=True)
            else:
                approval = OpenApproval.already_answered(response, call, arguments)
            self.approvals.append(approval)
        return approval if approval.granted is None else None

    def request_approval(self, call: ProposedCall, interrupt_id: str | None = None) -> OpenApproval:
        """Records a request that the app made through its framework, unless the call already has one."""
        existing = self._approval_covering(call) if interrupt_id is None else None
        return existing or self._add_request(call, interrupt_id)

    def request_approval_in_tool(self, call: ProposedCall, interrupt_id: str) -> OpenApproval:
        """Records a request that a running tool made. The site's `.interrupt` suffix tells a replay to pause there."""
        for interrupted in reversed(self.interrupted_calls):
            if interrupted.matches(call):
                site = self._run_context.agent.allocate_site(interrupted.site, f"{call.name}.interrupt")
                approval = self._add_request(call, interrupt_id, site)
                interrupted.request = approval.pending
                interrupted.was_refused = False
                return approval
        return self._add_request(call, interrupt_id)

    def call_interrupted_by(self, approval: OpenApproval) -> InterruptedCall | None:
        for interrupted in list(self.interrupted_calls):
            if interrupted.request == approval.pending:
                return interrupted
        return None

    def replayed_answer(self, approval: OpenApproval, call: ProposedCall) -> Answer | None:
        """Under replay, gets the engine's answer to a request, so that the run need not pause for it."""
        if not REPLAYING or approval.granted is not None:
            return None
        boundary = ApprovalBoundary(approval.pending, self.arguments_to_run(call))
        answer: Answer | None = run_sync(run_boundary(boundary, call_sync, lambda: None))
        return answer

    def record_answer(self, approval: OpenApproval, answer: Answer) -> None:
        """Records the answer to a request, unless it already has one."""
        if approval.granted is not None:
            return
        approval.granted = record_answer(self._run_context, approval.pending, answer).granted
        interrupted = self.call_interrupted_by(approval)
        if interrupted is not None:
            interrupted.was_refused = answer.status == "refused"

    def record_final_answer(self, approval: OpenApproval, answer: Answer, arguments: object) -> None:
        """Like `record_answer`, but also records a refused call as skipped, for a framework that drops it."""
        if approval.granted is not None:
            return
        self.record_answer(approval, answer)
        if answer.granted:
            return
        tool = self.declaration(approval.pending.tool, ToolInfo())
        call = ProposedCall.parse(approval.call_id, tool, arguments, approval.reason_key)
        policy = effective_policy(self._run_context.agent.policy)
        authorization = Authorization(call.arguments, is_enforced=True, approval=approval.result)
        if approval.has_paused:
            authorization.verdict = Verdict("approve", version=policy.version if policy else None)
        self._start_action(call, authorization).end_as_denied(authorization.denial(call.name))
        self._forget(call)

    async def accept_framework_grant(self, call: ProposedCall, *, approver_may_have_edited: bool = False) -> bool:
        """Records a grant for a call that the framework reports as approved, even if the adapter saw no pause.

        If the arguments differ from those that were asked about, this records nothing and returns false, unless
        `approver_may_have_edited` is set.
        """
        earlier = self.approvals.for_call(call.id)
        approval = await self.check_ahead(call_async, call)
        if earlier is not None and not approver_may_have_edited:
            is_same_call = earlier.pending.covers(call.name, self.arguments_to_run(call))
            if not is_same_call:
                return False
        self.record_answer(approval or self.request_approval(call), Answer(granted=True))
        return True

    def is_checked(self, call: ProposedCall) -> bool:
        return self._checked_call(call) is not None

    def arguments_to_run(self, call: ProposedCall) -> Mapping[str, Any]:
        """The call's arguments after any transform."""
        verdict = self._cached_verdict(call)
        if verdict is None or verdict.arguments is None:
            return call.arguments
        return verdict.arguments

    def _add_request(self, call: ProposedCall, interrupt_id: str | None, site: str | None = None) -> OpenApproval:
        pending = record_request(self._run_context, call.tool, self.arguments_to_run(call), site)
        approval = OpenApproval(pending, call.id, call.reason_key, key=interrupt_id)
        self.approvals.append(approval)
        return approval

    def _checked_call(self, call: ProposedCall) -> _CheckedCall | None:
        # The entry is read once and then compared, because calls in other threads may have the same id, or none.
        checked = self._checked_calls.get(call.id)
        if checked is not None and checked.call.name == call.name and checked.call.arguments == call.arguments:
            return checked
        return None

    def _cached_verdict(self, call: ProposedCall) -> Verdict | None:
        checked = self._checked_call(call)
        return checked.verdict if checked else None

    def _approval_covering(self, call: ProposedCall) -> OpenApproval | None:
        approval = self.approvals.for_call(call.id)
        if approval is not None and approval.pending.covers(call.name, self.arguments_to_run(call)):
            return approval
        return None

    # Tools

    def has_rules_for(self, call: ProposedCall) -> bool:
        """True if the options or the policy mention this tool, or the options have a check for every tool."""
        if call.name in self.declared_tools or self.options.get("check"):
            return True
        policy = policy_for_call(self._run_context, self._to_tool_call(call))
        return policy is not None and has_check_for_tool(policy, call.name)

    async def is_allowed_unchanged(self, call: ProposedCall) -> bool:
        """True if the call could run with no transform and no approval. It records nothing."""
        if self._run_context.agent.observe_only:
            return True
        verdict = await check_call(call_async, self._run_context, self._to_tool_call(call))
        return verdict is None or verdict.outcome == "allow"

    def run_tool(self, call: ProposedCall, execute: Callable[[Json], T], codec: ResultCodec[T]) -> T:
        """Runs the call as an action. `execute` runs the tool with the authorized arguments."""
        with self.ensure_active():
            return run_sync(self._run_tool(call_sync, call, execute, codec))

    async def arun_tool(self, call: ProposedCall, execute: Callable[[Json], Awaitable[T]], codec: ResultCodec[T]) -> T:
        with self.ensure_active():
            return await self._run_tool(call_async, call, execute, codec)

    def record_invalid_call(self, call: ProposedCall, error: Exception) -> None:
        """Records a call whose arguments the framework rejected."""
        self._start_action(call, Authorization(call.arguments, is_enforced=True)).end_as_invalid(error)
        self._forget(call)

    def new_attempt(self) -> Attempt | None:
        """Returns `None` unless the framework can interrupt a tool and run it again."""
        return None

    async def _run_tool(
        self, caller: Caller, call: ProposedCall, execute: Callable[[Json], Any], codec: ResultCodec[T]
    ) -> T:
        # This holds the tool's result once the tool has run. The framework gets that result back unchanged, even if it
        # is recorded as a failure.
        native_results: list[T] = []

        async def invoke_async(authorized: Mapping[str, Any]) -> object:
            arguments = call.arguments if authorized is call.arguments else dict(authorized)
            result = await caller(partial(execute, arguments))
            outcome = codec.read(result)
            native_results.append(result)
            action = self._run_context.action
            if outcome.native_result is not None and action is not None:
                action.recorder.set_payload_json("untaken.output", outcome.native_result)
            if outcome.error:
                raise outcome.error
            if outcome.is_paused:
                raise _Paused
            return outcome.value

        def invoke_sync(authorized: Mapping[str, Any]) -> object:
            return run_sync(invoke_async(authorized))

        invoke = invoke_async if caller is call_async else invoke_sync
        approval = await self.check_ahead(caller, call)
        if approval is not None:
            self.record_answer(approval, UNANSWERED)  # The framework has no way to pause here.
        earlier = self._take_interrupted_call(call)
        attempt = self._next_attempt(call, earlier)
        is_paused = False
        try:
            value = await run_action(caller, self._to_tool_call(call, attempt), invoke)
        except Exception as error:
            if attempt and attempt.site and isinstance(error, attempt.interruption_type):
                self.interrupted_calls.append(earlier or InterruptedCall(call.id, call.name, attempt.site))
            is_paused = isinstance(error, (_Paused, *self.pause_types))
            if native_results:
                return native_results[0]
            if isinstance(error, Denied) and error.tool == call.name:
                return codec.from_denial(f"{error}.")
            if is_paused or not REPLAYING:
                raise
            handled: T = await caller(partial(codec.from_replayed_error, error))
            return handled
        finally:
            if not is_paused:
                self._forget(call)

        if native_results:
            return native_results[0]
        return codec.from_replayed_value(value)

    def _take_interrupted_call(self, call: ProposedCall) -> InterruptedCall | None:
        with state_lock:
            for interrupted in self.interrupted_calls:
                if interrupted.matches(call):
                    self.interrupted_calls.remove(interrupted)
                    return interrupted
        return None

    def _next_attempt(self, call: ProposedCall, earlier: InterruptedCall | None) -> Attempt | None:
        attempt = self.new_attempt()
        if attempt is None or earlier is None:
            return attempt
        attempt.site = earlier.site
        # The state may have been edited since the pause, and an answer covers only the arguments that were asked about.
        if earlier.request is not None and earlier.request.covers(call.name, self.arguments_to_run(call)):
            attempt.approval_ref = earlier.request.ref
            attempt.was_refused = earlier.was_refused
        return attempt

    def _start_action(self, call: ProposedCall, authorization: Authorization) -> Action:
        run_context = self._run_context
        tool_call = self._to_tool_call(call)
        return Action(run_context, tool_call, run_context.allocate_site(call.name), tool_call.decision, authorization)

    def _to_tool_call(self, call: ProposedCall, attempt: Attempt | None = None) -> ToolCall:
        approval = self._approval_covering(call)
        return ToolCall(
            call.tool,
            call.arguments,
            call_id=call.id,
            rationale=call.reason,
            rationale_author="model",
            decision=self.decisions_by_call_id.get(call.id or ""),
            check=None if call.tool.check else self.options.get("check"),
            verdict=verdict_if_closed(self._run_context, call.tool) or self._cached_verdict(call),
            approval=approval.result if approval else None,
            wraps_tool=True,
            is_subagent=call.is_subagent,
            pause_types=(_Paused, *self.pause_types),
            attempt=attempt,
        )

    def _forget(self, call: ProposedCall) -> None:
        """Drops a finished call's approval, verdict and decision. A later call with the same id must not get them."""
        self.approvals.remove_for_call(call.id)
        self._checked_calls.pop(call.id, None)
        self.decisions_by_call_id.pop(call.id or "", None)


def _find_in_run_context() -> object:
    """Finds the adapter's run in a thread that was given the run context but none of the other context variables."""
    run_context = current_run_context()
    if run_context is None:
        return None
    for agent in run_context.agent.self_and_ancestors:
        if agent.adapter_run:
            return agent.adapter_run
    return None
