"""Passes each call of a tool through the adapter's run."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic_ai import FunctionToolset, RunContext, ToolDefinition, ToolReturn
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from untaken._run_context import current_run_context
from untaken._serialization import Json
from untaken._sync_async import call_async

from .._intercept import IncompatibleFramework, intercept
from .._proposed_call import ResultCodec, ToolOutcome
from . import _changes
from ._adapter_run import PydanticAIRun


@dataclass(frozen=True)
class _AuthorizedCall:
    """A call that has been checked, on its way down through the app's wrapper toolsets."""

    call_id: str | None
    tool: ToolDefinition
    arguments: Json
    snapshot: Json


_authorized_call: ContextVar[_AuthorizedCall | None] = ContextVar("untaken.pydantic_ai.allowed", default=None)


def install() -> None:
    intercept(FunctionToolset, "call_tool", _authorized_call.get, _call_leaf)


@dataclass
class RecordedToolset(WrapperToolset[Any]):
    adapter_run: PydanticAIRun

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        self.wrapped.apply(self._register_leaf)
        return await super().get_tools(ctx)

    def _register_leaf(self, toolset: AbstractToolset[Any]) -> None:
        """Registers a leaf, which is a toolset that runs tools itself and does not wrap or combine other toolsets."""
        if isinstance(toolset, FunctionToolset):
            self.adapter_run.functions |= {name: tool.function for name, tool in toolset.tools.items()}
            return
        with suppress(IncompatibleFramework):  # The app's own toolset may have its own names for the parameters.
            intercept(type(toolset), "call_tool", _authorized_call.get, _call_leaf)

    async def call_tool(self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        adapter_run = self.adapter_run
        proposed_call = adapter_run.calls.get(ctx.tool_call_id)
        if proposed_call is None or proposed_call.name != name:
            call = adapter_run.to_proposed_call(tool.tool_def, ctx.tool_call_id, tool_args)
        else:
            call = adapter_run.current_proposed_call(ctx.tool_call_id, tool.tool_def, tool_args)

        async def execute(authorized: Json) -> Any:
            validated = tool_args
            if authorized is not call.arguments:
                validated = tool.args_validator.validate_python(authorized, context=ctx.validation_context)
            snapshot = _changes.snapshot(tool.tool_def, validated)
            with _set_authorized_call(_AuthorizedCall(call.id, tool.tool_def, authorized, snapshot)):
                return await self.wrapped.call_tool(name, validated, ctx, tool)

        info = adapter_run.tool_info(tool.tool_def)
        codec = ResultCodec(read=_read_outcome, from_denial=str, from_replayed_value=info.deserialize_result)
        return await adapter_run.arun_tool(call, execute, codec)


async def _call_leaf(
    authorized: _AuthorizedCall,
    call_tool: Callable[..., Awaitable[Any]],
    toolset: AbstractToolset[Any],
    name: str,
    tool_args: Json,
    ctx: RunContext[Any],
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Checks the call again if one of the app's wrapper toolsets changed it on the way here."""
    final = _changes.snapshot(authorized.tool, tool_args)
    run_context = current_run_context()
    has_changed = ctx.tool_call_id == authorized.call_id and final != authorized.snapshot
    if has_changed and run_context and run_context.action:
        changed_arguments = _changes.apply_changes(authorized.arguments, authorized.snapshot, final)
        await run_context.action.recheck(call_async, changed_arguments)
    with _set_authorized_call(None):
        return await call_tool(toolset, name, tool_args, ctx, *args, **kwargs)


@contextmanager
def _set_authorized_call(authorized: _AuthorizedCall | None) -> Iterator[None]:
    token = _authorized_call.set(authorized)
    try:
        yield
    finally:
        _authorized_call.reset(token)


def _read_outcome(result: object) -> ToolOutcome:
    if isinstance(result, ToolReturn):
        return ToolOutcome(result.return_value, native_result=result)
    return ToolOutcome(result)
