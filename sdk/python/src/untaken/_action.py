"""Runs a tool call as an action: authorizes the call, times the tool's own code, and records how it ended."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from untaken._agent_state import DecisionRef
from untaken._authorization import Authorization, authorize, check_changed_arguments
from untaken._boundary import report_boundary, run_boundary
from untaken._declaration import Tool
from untaken._error_class import classify_error
from untaken._errors import Denied
from untaken._redaction import redact, redact_arguments
from untaken._replay import REPLAYING, Stop
from untaken._run import ABSENT, run_step
from untaken._run_context import RunContext
from untaken._serialization import to_json, to_line
from untaken._shapes import LIST_TYPES, get_path
from untaken._sync_async import Caller, unwrap_error
from untaken._tool_boundary import ToolBoundary, refuse_write
from untaken._tool_call import Attempt, ToolCall
from untaken._verdict import Verdict, combine_verdicts
from untaken._vocabulary import ErrorClass, Status

InvokeTool = Callable[[Mapping[str, Any]], Any]
"""Runs the tool's own code with the authorized arguments."""

_ARGUMENTS_KEY = "gen_ai.tool.call.arguments"


async def run_action(caller: Caller, call: ToolCall, invoke: InvokeTool) -> Any:
    """Authorizes, runs and records a call, and returns the tool's result.

    Sync code calls `run_sync(run_action(call_sync, ...))`, and async code awaits `run_action(call_async, ...)`.
    """
    return await run_step(call.tool.name, lambda run_context: _authorize_and_run(caller, run_context, call, invoke))


async def _authorize_and_run(caller: Caller, run_context: RunContext, call: ToolCall, invoke: InvokeTool) -> Any:
    enclosing_action = run_context.action
    if enclosing_action is not None and enclosing_action.wraps(call):
        return await enclosing_action.run_wrapped_tool(caller, run_context, call, invoke)

    attempt = call.attempt
    site_of_earlier_attempt = attempt.site if attempt else None
    site = site_of_earlier_attempt or run_context.allocate_site(call.tool.name)
    decision = call.decision or run_context.agent.decision_for(call.tool.name, run_context.choice)

    try:
        authorization = await authorize(caller, run_context, call, site)
    except Exception as error:
        if not call.is_paused_by(error):
            unchecked = Authorization(call.arguments, is_enforced=True)
            Action(run_context, call, site, decision, unchecked).end_as_denied(error)
        elif decision is not None:
            decision.mark_consequential()
        raise

    action = Action(run_context, call, site, decision, authorization)
    denial = authorization.denial(call.tool.name)
    if denial is not None:
        action.end_as_denied(denial)
        raise denial

    try:
        result = await action.run(caller, invoke)
    except BaseException as error:
        if attempt is not None and isinstance(error, attempt.interruption_type):
            action.end_as_interrupted(attempt)
        else:
            action.end(error=error)
        raise
    action.end(result=result)
    return result


class Action:
    """The record of one tool call. Creating an action starts its span, and one of the `end` methods ends it."""

    def __init__(
        self,
        run_context: RunContext,
        call: ToolCall,
        site: str,
        decision: DecisionRef | None,
        authorization: Authorization,
    ) -> None:
        # The tool may set these four through `annotate`.
        self.status: Status | None = None
        self.error_class: ErrorClass | None = None
        self.mutation_id: object = None
        self.entities: list[object] = []

        self._run_context = run_context
        self._call = call
        self._tool = call.tool
        self._site = site
        self._decision = decision
        self._authorization = authorization
        self._expects_wrapped_tool = call.wraps_tool
        # True when authorization keeps the tool from running, which makes the action `skipped` and not `failed`.
        self._is_blocked = False
        self._plan_position: int | None = None

        self.recorder = run_context.start_span("action", f"execute_tool {call.tool.name}", site)
        self.recorder.consumed = run_context.agent.take_consumed()
        self._recovers = run_context.agent.take_recovers()
        self._record_origin()
        self._claim_plan_position()
        self._record_authorized_call(call.arguments)

    async def run(self, caller: Caller, invoke: InvokeTool) -> Any:
        """Runs the tool inside an `upstream` span, which covers only the tool's own code."""
        agent = self._run_context.agent
        action_context = RunContext(agent, self._site, self.recorder.span)
        upstream = action_context.start_span("upstream", self._tool.name, site=None)
        tool_context = RunContext(agent, self._site, upstream.span, self._run_context.choice, self)
        try:
            with tool_context.activate():
                boundary = ToolBoundary(self._site, self._call, self._authorization)
                return await run_boundary(boundary, caller, partial(invoke, self._authorization.arguments))
        finally:
            upstream.end()

    def wraps(self, call: ToolCall) -> bool:
        """True if this is an adapter's action, and `call` is the decorated function of that same tool."""
        return self._expects_wrapped_tool and not call.wraps_tool and call.tool.name == self._tool.name

    async def run_wrapped_tool(
        self, caller: Caller, run_context: RunContext, call: ToolCall, invoke: InvokeTool
    ) -> Any:
        """Runs a call for which `wraps` is true as part of this action, so that it is not recorded twice."""
        self._expects_wrapped_tool = False
        inner = call.tool
        outer = self._tool
        if REPLAYING and (outer.effect != "read" or inner.effect not in ("read", "unknown")):
            refuse_write(self._site, inner.name)
        if inner is not outer and outer.effect == "unknown":
            self._tool = inner
            self._record_authorized_call(self._call.arguments)

        arguments = call.arguments
        has_other_policy = inner.policy is not None and inner.policy is not outer.policy
        has_other_check = inner.check and inner.check is not outer.check
        if has_other_policy or has_other_check:
            # The adapter never saw the inner declaration, but its policy and its check must still apply.
            call.policy = outer.policy
            await self._authorize_wrapped_tool(caller, run_context, call)
            arguments = self._authorization.arguments
        return await caller(partial(invoke, arguments))

    async def _authorize_wrapped_tool(self, caller: Caller, run_context: RunContext, call: ToolCall) -> None:
        call.observe_only = self._call.observe_only
        call.approval = self._authorization.approval
        self._is_blocked = True  # It stays set if anything below raises.

        authorization = await authorize(caller, run_context, call, self._site)
        outer_verdict = self._authorization.verdict
        if authorization.verdict is None:
            authorization.verdict = outer_verdict
        else:
            authorization.verdict = combine_verdicts(outer_verdict, authorization.verdict)
        self._authorization = authorization
        self._record_authorized_call(call.arguments)

        denial = authorization.denial(call.tool.name)
        if denial is not None:
            raise denial
        self._is_blocked = False

    async def recheck(self, caller: Caller, arguments: Mapping[str, Any]) -> None:
        """Checks arguments that a framework's hook changed after authorization. Raises `Denied` unless they pass.

        Any verdict but `allow` is a denial. It is too late to transform the call or to ask for an approval, and an
        earlier grant covered only the earlier arguments.
        """
        if not self._authorization.is_enforced:
            return
        self._is_blocked = True  # It stays set if anything below raises.
        verdict = await check_changed_arguments(caller, self._run_context, self._call, arguments)
        if verdict is not None and verdict.outcome != "allow":
            denied = replace(verdict, outcome="deny")
            self._authorization = replace(self._authorization, arguments=arguments, verdict=denied)
            self._record_authorized_call(self._call.arguments)
            raise Denied(self._tool.name, "a hook changed its arguments after the check, and the new ones do not pass")
        self._is_blocked = False

    def end_as_interrupted(self, attempt: Attempt) -> None:
        """Ends an interrupted attempt without recording an action. The attempt that finishes is the whole action."""
        attempt.site = self._site
        agent = self._run_context.agent
        agent.release_plan_position(self._plan_position)
        agent.restore_annotations(self.recorder.consumed, self._recovers)
        if self._decision is not None:
            self._decision.mark_consequential()
        self.recorder.end_as_upstream(f"{self._tool.name} (interrupted)")

    def end_as_denied(self, error: Exception | None) -> None:
        """Ends a call that was denied, or whose check raised, as `skipped`."""
        self._is_blocked = True
        self.end(error=error)
        report_boundary(ToolBoundary(self._site, self._call, self._authorization, is_denied=True))

    def end_as_invalid(self, error: Exception) -> None:
        """Ends a call whose arguments the framework rejected. The tool never ran, but this counts as its failure."""
        self.end(error=error)
        report_boundary(ToolBoundary(self._site, self._call, self._authorization))

    def end(self, *, result: object = ABSENT, error: BaseException | None = None) -> None:
        if error is not None:
            error = unwrap_error(error)
        status = self._final_status(error)
        self.recorder.set_attribute("untaken.result.status", status)
        if result is not ABSENT:
            self._record_result(result, status)
        self._record_error(error, status)
        self.recorder.set_payload_line("untaken.mutation.id", self.mutation_id)
        unique_entities = dict.fromkeys(to_line(entity).text for entity in self.entities)
        self.recorder.set_payload_list("untaken.entity.refs", unique_entities)

        self._update_agent(status)

        verdict = self._authorization.verdict
        is_consequential = self._tool.effect != "read" or (verdict is not None and verdict.outcome != "allow")
        if is_consequential and self._decision is not None:
            self._decision.mark_consequential()
        self.recorder.end(is_consequential=is_consequential)

    def _final_status(self, error: BaseException | None) -> Status:
        if self._is_blocked or self._call.is_paused_by(error):
            return "skipped"
        if self.status:
            return self.status
        if error is not None:
            # A write that was cancelled or interrupted may still have taken effect.
            return "failed" if isinstance(error, Exception) else "unknown"
        if self.error_class:
            return "failed"
        if self._call.attempt is not None and self._call.attempt.was_refused:
            # The tool asked for an approval, was refused, and returned. Only the tool knows whether it did the work.
            return "unknown"
        return "success"

    def _update_agent(self, status: Status) -> None:
        agent = self._run_context.agent
        if status in ("failed", "skipped"):
            agent.latest_failures[self._tool.name] = self.recorder.span_id
            agent.release_plan_position(self._plan_position)
            # A grant is used up only by a successful call, so it is given back for a retry.
            if self._authorization.claimed_answer is not None:
                self._authorization.claimed_answer.is_used = False
        elif status != "unknown":
            agent.record_success(self._tool.name, self.recorder.span_id, self._decision)

    def _claim_plan_position(self) -> None:
        agent = self._run_context.agent
        # An action inside another action has no position in the plan.
        if agent.plan is None or self._run_context.action is not None:
            return
        self._plan_position = agent.claim_plan_position(self._tool.name)
        position = "unplanned" if self._plan_position is None else f"{self._plan_position}/{len(agent.plan)}"
        self.recorder.set_attribute("untaken.plan.position", position)

    def _record_origin(self) -> None:
        """Records which tool is called, and why."""
        recorder = self.recorder
        call = self._call
        recorder.set_attribute("gen_ai.operation.name", "execute_tool")
        recorder.set_attribute("gen_ai.tool.name", call.tool.name)
        recorder.set_attribute("gen_ai.tool.call.id", call.call_id)
        if self._decision is not None:
            recorder.set_attribute("untaken.decision.span", self._decision.span_id)
        recorder.set_attribute("untaken.recovers", self._recovers)
        if call.rationale:
            recorder.set_payload_line("untaken.decision.rationale", call.rationale)
            recorder.set_payload_line("untaken.rationale.author", call.rationale_author)

    def _record_authorized_call(self, proposed_arguments: Mapping[str, Any]) -> None:
        """Records the arguments, the approval and the verdict. This comes before the tool, which may mutate them."""
        recorder = self.recorder
        tool = self._tool
        arguments = self._authorization.arguments
        recorder.set_attribute("untaken.effect", tool.effect)
        recorder.set_list_attribute("untaken.safe", tool.safe)
        recorder.set_attribute(_ARGUMENTS_KEY, redact_arguments(arguments, tool.safe))
        recorder.set_payload_json(_ARGUMENTS_KEY, arguments)
        self.entities += _entity_refs(tool, arguments)
        if arguments is not proposed_arguments:
            recorder.set_payload_json("untaken.proposed", proposed_arguments)

        approval = self._authorization.approval
        attempt = self._call.attempt
        if approval is not None:
            recorder.set_attribute("untaken.approval.ref", approval.ref)
        # If both the policy and the tool itself asked for an approval, the tool's is shown only if it was refused.
        if attempt is not None and (approval is None or attempt.was_refused):
            recorder.set_attribute("untaken.approval.ref", attempt.approval_ref)

        if self._authorization.verdict is not None:
            self._record_verdict(self._authorization.verdict)

    def _record_verdict(self, verdict: Verdict) -> None:
        recorder = self.recorder
        recorder.set_attribute("untaken.policy.outcome", verdict.outcome)
        recorder.set_attribute("untaken.policy.version", verdict.version)
        if not self._authorization.is_enforced:
            recorder.set_attribute("untaken.policy.mode", "observe")
        recorder.set_payload_line("untaken.policy.record", verdict.record)
        if not verdict.checks:
            return
        redacted_checks = []
        for check in verdict.checks:
            is_safe = check.get("field") in self._tool.safe
            redacted_checks.append({**check, "actual": redact(check.get("actual"), is_safe=is_safe)})
        recorder.set_attribute("untaken.policy.checks", to_json(redacted_checks).text)
        recorder.set_payload_json("untaken.policy.checks", verdict.checks)

    def _record_result(self, result: object, status: Status) -> None:
        self.recorder.set_payload_json("gen_ai.tool.call.result", result)
        self.entities += _entity_refs(self._tool, result)
        if self.mutation_id is None and self._tool.mutation_id and status != "failed":
            self.mutation_id = _get_path_or_none(result, self._tool.mutation_id)

    def _record_error(self, error: BaseException | None, status: Status) -> None:
        is_pause_or_stop = self._call.is_paused_by(error) or isinstance(error, Stop)
        if error is not None and not is_pause_or_stop:
            self.error_class = self.error_class or classify_error(error, self._tool.errors)
            is_denial = status == "skipped" and isinstance(error, Denied)
            if not is_denial:
                self.recorder.mark_failed(error)
        elif status == "failed":
            self.recorder.mark_failed(None)
        self.recorder.set_attribute("untaken.error.class", self.error_class)


def _entity_refs(tool: Tool, arguments_or_result: object) -> Iterator[str]:
    """Yields `system:id` for each id in the fields that the tool declares as entities."""
    for path, system in tool.entities.items():
        value = _get_path_or_none(arguments_or_result, path)
        entity_ids = value if isinstance(value, LIST_TYPES) else [value]
        for entity_id in entity_ids:
            if entity_id is not None:
                yield f"{system}:{to_line(entity_id).text}"


def _get_path_or_none(value: object, path: str) -> Any:
    """Like `get_path`, but never raises. Reading a field can run the app's code, which must not fail the call."""
    try:
        return get_path(value, path)
    except Exception:
        return None
