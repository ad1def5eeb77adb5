"""Passes each call of a function tool, and each hand-off, through the adapter's run."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from contextvars import ContextVar
from copy import copy
from dataclasses import replace
from typing import Any

import agents.tool
from agents import Agent, FunctionTool, Handoff, RunContextWrapper
from agents._function_tool_arguments import FunctionToolApproval
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.run_internal import tool_execution, turn_resolution
from agents.run_internal.run_steps import ToolRunHandoff
from agents.tool import _FunctionToolInvocationResult as InvocationResult
from agents.tool_context import ToolContext

from untaken._replay import REPLAYING
from untaken._serialization import Json
from untaken._sync_async import call_async

from .._intercept import intercept, require_attributes
from .._messages import arguments_to_text, parse_if_json
from .._model_replay import stop_as_unsupported
from .._proposed_call import ProposedCall, ResultCodec, ToolOutcome
from ._adapter_run import AgentsRun, tool_info_of

# Collects what the running tool raises. The Agents SDK catches those errors and returns only a message.
_handled_errors: ContextVar[list[BaseException] | None] = ContextVar("untaken.openai_agents.handled", default=None)


def install() -> None:
    require_attributes(agents.tool, "_FailureHandlingFunctionToolInvoker")
    require_attributes(FunctionTool, "params_json_schema", "_agent_instance")
    require_attributes(FunctionToolApproval, "outcome", "arguments", "prepared")
    require_attributes(InvocationResult, "output", "is_sdk_generated_error")
    require_attributes(Handoff, "input_json_schema", "on_invoke_handoff", "failure_error_function", "_agent_ref")
    require_attributes(ToolRunHandoff, "handoff", "tool_call")
    require_attributes(ToolContext, "tool_call_id", "tool_arguments", "is_tool_approved")
    intercept(tool_execution, "evaluate_function_tool_approval", AgentsRun.current, _needs_approval)
    intercept(tool_execution, "_invoke_function_tool_with_metadata", AgentsRun.current, _invoke)
    intercept(agents.tool, "maybe_invoke_function_tool_failure_error_function", _handled_errors.get, _capture_error)
    intercept(turn_resolution, "execute_handoffs", AgentsRun.current, _hand_off)


async def _needs_approval(
    adapter_run: AgentsRun,
    evaluate: Callable[..., Awaitable[FunctionToolApproval]],
    function_tool: FunctionTool,
    context: RunContextWrapper[Any],
    arguments: str,
    call_id: str,
    *args: Any,
    **kwargs: Any,
) -> FunctionToolApproval:
    call = adapter_run.to_proposed_call(function_tool, call_id, arguments)
    arguments_without_reason = _arguments_text(call, call.arguments, arguments)
    sdk_approval = await evaluate(function_tool, context, arguments_without_reason, call_id, *args, **kwargs)
    awaited_approval = await adapter_run.check_ahead(call_async, call)
    if awaited_approval is not None:
        sdk_approval.outcome = "require_approval"
    elif sdk_approval.outcome == "require_approval":
        approval = adapter_run.request_approval(call)
        answer = adapter_run.replayed_answer(approval, call)
        if answer is not None:
            adapter_run.record_answer(approval, answer)
        if REPLAYING and approval.granted is not None:
            sdk_approval.outcome = "invoke"  # A refusal becomes the tool's result when the SDK invokes it.
    return replace(sdk_approval, arguments=arguments, prepared=None)


async def _invoke(
    adapter_run: AgentsRun,
    invoke: Callable[..., Awaitable[InvocationResult]],
    *args: Any,
    function_tool: FunctionTool,
    context: ToolContext[Any],
    arguments: str,
    **kwargs: Any,
) -> InvocationResult:
    call = adapter_run.to_proposed_call(function_tool, context.tool_call_id, arguments)
    if context.is_tool_approved(call.name, context.tool_call_id):
        await adapter_run.accept_framework_grant(call)
    agent = function_tool._agent_instance
    errors: list[BaseException] = []

    async def execute(authorized: Json) -> InvocationResult:
        _handled_errors.set(errors)  # This needs no reset, because each call runs in its own task.
        text = _arguments_text(call, authorized, arguments)
        context.tool_arguments = text
        with adapter_run.open_subagent(agent.name) if agent else nullcontext():
            return await invoke(*args, function_tool=function_tool, context=context, arguments=text, **kwargs)

    def read_outcome(result: InvocationResult) -> ToolOutcome:
        if errors:
            return ToolOutcome(result.output, error=errors[0])
        if result.is_sdk_generated_error:
            # The only failure that the SDK reports with no exception is a timeout.
            return ToolOutcome(result.output, error=TimeoutError(result.output))
        is_paused = bool(agent) and _is_paused(context)
        return ToolOutcome(parse_if_json(result.output), native_result=result.output, is_paused=is_paused)

    def from_replayed_value(value: object) -> InvocationResult:
        return InvocationResult(tool_info_of(function_tool).deserialize_result(value))

    async def from_replayed_error(error: Exception) -> InvocationResult:
        text = None
        if isinstance(function_tool.on_invoke_tool, agents.tool._FailureHandlingFunctionToolInvoker):
            handle = agents.tool.maybe_invoke_function_tool_failure_error_function
            text = await handle(function_tool=function_tool, context=context, error=error)
        if text is None:
            raise error
        return _error_result(text)

    codec = ResultCodec(read_outcome, _error_result, from_replayed_value, from_replayed_error)
    return await adapter_run.arun_tool(replace(call, is_subagent=agent is not None), execute, codec)


def _error_result(text: str) -> InvocationResult:
    return InvocationResult(text, is_sdk_generated_error=True)


def _is_paused(context: ToolContext[Any]) -> bool:
    scope_id = get_agent_tool_state_scope(context)
    if not context.tool_call:
        return False
    subagent_result = peek_agent_tool_run_result(context.tool_call, scope_id=scope_id)
    return bool(getattr(subagent_result, "interruptions", None))


def _capture_error(
    errors: list[BaseException], handle: Callable[..., Any], *args: Any, error: BaseException, **kwargs: Any
) -> Any:
    errors.append(error)
    return handle(*args, error=error, **kwargs)


class _NotHandedOff(Exception):
    """Raised for a denied hand-off, so that the SDK tells the model and stays with the current agent."""


def _hand_off(
    adapter_run: AgentsRun, execute: Callable[..., Any], *args: Any, run_handoffs: list[ToolRunHandoff], **kwargs: Any
) -> Any:
    first, *ignored = run_handoffs  # The SDK performs only the first hand-off of a reply.
    original = first.handoff
    handoff = copy(original)

    async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
        call = adapter_run.to_proposed_call(original, first.tool_call.call_id, arguments)

        def deny(text: str) -> Agent[Any]:
            handoff.failure_error_function = lambda *_: text
            raise _NotHandedOff

        async def execute(authorized: Json) -> Agent[Any]:
            if REPLAYING:
                return _handoff_target(original)
            return await original.on_invoke_handoff(context, _arguments_text(call, authorized, arguments))

        codec = ResultCodec(
            read=lambda agent: ToolOutcome({"assistant": agent.name}),
            from_denial=deny,
            from_replayed_value=lambda _: _handoff_target(original),
        )
        return await adapter_run.arun_tool(replace(call, is_subagent=True), execute, codec)

    handoff.on_invoke_handoff = invoke
    return execute(*args, run_handoffs=[replace(first, handoff=handoff), *ignored], **kwargs)


def _handoff_target(handoff: Handoff[Any, Any]) -> Agent[Any]:
    """Returns the agent that a hand-off leads to. It avoids calling the app's `on_handoff`, which may write."""
    agent = handoff._agent_ref() if handoff._agent_ref else None
    if not isinstance(agent, Agent):
        stop_as_unsupported(f"only its own code knows where {handoff.tool_name} leads; make it with agents.handoff()")
    return agent


def _arguments_text(call: ProposedCall, authorized: Json, original: str) -> str:
    return original if call.is_unchanged(authorized) else arguments_to_text(authorized)
