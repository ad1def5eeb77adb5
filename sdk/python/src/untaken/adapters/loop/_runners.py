"""The clients' own helpers that run tools. Anthropic's `tool_runner` is checked, and the others are refused."""

import sys
from collections.abc import Awaitable, Callable
from copy import copy
from typing import Any

from untaken._declaration import find_declaration
from untaken._serialization import Json

from .._compatibility import report_unchecked_helper
from .._intercept import IncompatibleFramework, intercept
from .._messages import dump_models, parse_if_json, result_to_text, text_of
from .._proposed_call import ProposedCall, ResultCodec, ToolInfo, ToolOutcome
from ._adapter_run import LoopRun


class ToolFailed(Exception):
    """Recorded for a tool whose error the runner has already caught and turned into a result."""


def install() -> None:
    if "anthropic" in sys.modules:
        _install_anthropic()


def _install_anthropic() -> None:
    from anthropic.resources import beta

    try:
        from anthropic.lib.tools._beta_runner import BaseAsyncToolRunner, BaseSyncToolRunner

        intercept(BaseSyncToolRunner, "_run_tool", LoopRun.current, _run_tool)
        intercept(BaseAsyncToolRunner, "_run_tool", LoopRun.current, _arun_tool)
        intercept(BaseSyncToolRunner, "_run_toolset_member", LoopRun.current, _run_member)
        intercept(BaseAsyncToolRunner, "_run_toolset_member", LoopRun.current, _arun_member)
    except (IncompatibleFramework, ImportError):
        # The problem is reported only when the runner is used, so that other loops keep working on this version.
        for resource in (beta.Messages, beta.AsyncMessages):
            _report_each_use(resource, "tool_runner", "this version of Anthropic's tool_runner")
    events = sys.modules.get("anthropic.resources.beta.sessions.events")
    _report_each_use(getattr(events, "AsyncEvents", None), "tool_runner", "the tool_runner of Anthropic's sessions")


def install_for_openai_sessions(adapter_run: LoopRun) -> None:
    """Call this at a session's first request, and not earlier, because the import that it needs takes half a second."""
    try:
        from openai.lib.streaming.agents._dispatch import _Dispatcher

        intercept(_Dispatcher, "prepare", LoopRun.current, _prepare_handler)
    except (IncompatibleFramework, ImportError):
        report_unchecked_helper("this version of OpenAI's agent sessions", adapter_run.options)


def _prepare_handler(adapter_run: LoopRun, prepare: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    pending = prepare(*args, **kwargs)
    if pending is not None and not any(map(find_declaration, pending)):
        report_unchecked_helper("the `tool_handlers` option of OpenAI's agent sessions", adapter_run.options)
    return pending


def _report_each_use(owner: object, name: str, helper: str) -> None:
    def report_and_call(adapter_run: LoopRun, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        report_unchecked_helper(helper, adapter_run.options)
        return method(*args, **kwargs)

    if hasattr(owner, name):
        intercept(owner, name, LoopRun.current, report_and_call)


def _run_tool(
    adapter_run: LoopRun, run: Callable[..., Json], runner: object, tool: Any, tool_use: Any, *args: Any, **kwargs: Any
) -> Json:
    call = _to_proposed_call(adapter_run, tool, tool_use)
    codec = _result_codec(tool_use)
    return adapter_run.run_tool(
        call, lambda authorized: run(runner, tool, _with_arguments(tool_use, call, authorized), *args, **kwargs), codec
    )


async def _arun_tool(
    adapter_run: LoopRun,
    run: Callable[..., Awaitable[Json]],
    runner: object,
    tool: Any,
    tool_use: Any,
    *args: Any,
    **kwargs: Any,
) -> Json:
    call = _to_proposed_call(adapter_run, tool, tool_use)
    codec = _result_codec(tool_use)
    return await adapter_run.arun_tool(
        call, lambda authorized: run(runner, tool, _with_arguments(tool_use, call, authorized), *args, **kwargs), codec
    )


def _run_member(
    adapter_run: LoopRun, run: Callable[..., Json], runner: object, tool_use: Any, *args: Any, **kwargs: Any
) -> Json:
    call = _to_proposed_call(adapter_run, tool=None, tool_use=tool_use)
    codec = _result_codec(tool_use)
    return adapter_run.run_tool(
        call, lambda authorized: run(runner, _with_arguments(tool_use, call, authorized), *args, **kwargs), codec
    )


async def _arun_member(
    adapter_run: LoopRun, run: Callable[..., Awaitable[Json]], runner: object, tool_use: Any, *args: Any, **kwargs: Any
) -> Json:
    call = _to_proposed_call(adapter_run, tool=None, tool_use=tool_use)
    codec = _result_codec(tool_use)
    return await adapter_run.arun_tool(
        call, lambda authorized: run(runner, _with_arguments(tool_use, call, authorized), *args, **kwargs), codec
    )


def _to_proposed_call(adapter_run: LoopRun, tool: object, tool_use: Any) -> ProposedCall:
    if tool_use.name in adapter_run.functions:
        return adapter_run.to_proposed_call(tool_use.id, tool_use.name, tool_use.input)
    # The model was not asked for a reason for this tool.
    declaration = adapter_run.declaration(tool_use.name, ToolInfo(getattr(tool, "func", None)))
    return ProposedCall.parse(tool_use.id, declaration, tool_use.input, reason_key=None)


def _result_codec(tool_use: Any) -> ResultCodec[Json]:
    block = {"type": "tool_result", "tool_use_id": tool_use.id}
    toolset = getattr(tool_use, "toolset_name", None)
    if toolset:
        block["toolset_name"] = toolset

    def error_block(problem: object) -> Json:
        return {**block, "content": str(problem), "is_error": True}

    def result_block(value: object) -> Json:
        return {**block, "content": result_to_text(value)}

    return ResultCodec(
        _read_outcome, from_denial=error_block, from_replayed_value=result_block, from_replayed_error=error_block
    )


def _with_arguments(tool_use: Any, call: ProposedCall, authorized: Json) -> Any:
    """Returns a copy with the authorized arguments. The original keeps its reason, since it stays in the history."""
    if call.is_unchanged(authorized):
        return tool_use
    changed = copy(tool_use)
    changed.input = authorized
    return changed


def _read_outcome(result: Json) -> ToolOutcome:
    content = dump_models(result.get("content"))
    if result.get("is_error"):
        return ToolOutcome(content, error=ToolFailed(text_of(content)))
    return ToolOutcome(parse_if_json(content))
