"""Passes each call of a tool through the adapter's run."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from langchain_core.tools.base import _format_output
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command

from untaken._declaration import find_declaration
from untaken._replay import REPLAYING
from untaken._run_context import current_run_context
from untaken._serialization import Json
from untaken._shapes import copy_containers
from untaken._sync_async import Caller, call_async, call_sync, run_sync
from untaken._warnings import warn_once

from .._intercept import intercept, require_attributes
from .._messages import parse_if_json, text_of
from .._model_replay import stop_as_unsupported
from .._proposed_call import ProposedCall, ResultCodec, ToolOutcome
from . import _interrupts, _stored_replies
from ._adapter_run import GraphRun, tool_info_of

_current_use: ContextVar["_ToolUse | None"] = ContextVar("untaken.langgraph.use", default=None)


def install() -> None:
    require_attributes(ToolNode, "_parse_input", "tools_by_name")
    intercept(BaseTool, "invoke", GraphRun.current, _invoke)
    for kind in (BaseTool, StructuredTool, Tool):
        intercept(kind, "ainvoke", GraphRun.current, _ainvoke)
    intercept(ToolNode, "invoke", GraphRun.current, _invoke_node)
    intercept(ToolNode, "ainvoke", GraphRun.current, _ainvoke_node)
    # Every way to use a tool ends in one of these, even one that has lost the run's context.
    intercept(BaseTool, "run", _always, _run)
    intercept(BaseTool, "arun", _always, _arun)
    intercept(BaseTool, "_parse_input", _current_use.get, _parse_input)


def _always() -> bool:
    return True


def find_tools(graph: Pregel[Any, Any, Any, Any]) -> dict[str, BaseTool]:
    """The tools of every `ToolNode` in the graph and its subgraphs, by name."""
    subgraphs = [subgraph for _name, subgraph in graph.get_subgraphs(recurse=True)]
    tools: dict[str, BaseTool] = {}
    for current_graph in [graph, *subgraphs]:
        for node in getattr(current_graph, "nodes", {}).values():
            # `with_fallbacks` and `with_config` put another runnable around the node's own.
            runnable = getattr(node.bound, "runnable", None) or getattr(node.bound, "bound", node.bound)
            if isinstance(runnable, ToolNode):
                tools.update(runnable.tools_by_name)
    return tools


def _invoke_node(
    adapter_run: GraphRun, invoke: Callable[..., Any], node: ToolNode, input: Any, *args: Any, **kwargs: Any
) -> Any:
    calls = _calls_in_input(adapter_run, node, input)
    run_sync(_interrupts.await_approvals(adapter_run, call_sync, calls))
    return invoke(node, input, *args, **kwargs)


async def _ainvoke_node(
    adapter_run: GraphRun, ainvoke: Callable[..., Awaitable[Any]], node: ToolNode, input: Any, *args: Any, **kwargs: Any
) -> Any:
    calls = _calls_in_input(adapter_run, node, input)
    await _interrupts.await_approvals(adapter_run, call_async, calls)
    return await ainvoke(node, input, *args, **kwargs)


def _calls_in_input(adapter_run: GraphRun, node: ToolNode, input: Any) -> list[ProposedCall]:
    tool_calls, _input_type = node._parse_input(input)
    calls = []
    for tool_call in tool_calls:
        tool = node.tools_by_name.get(tool_call["name"])
        if tool is not None:
            calls.append(adapter_run.to_proposed_call(tool, tool_call["id"], tool_call["args"]))
    return calls


def _invoke(
    adapter_run: GraphRun, invoke: Callable[..., Any], tool: BaseTool, input: Any, *args: Any, **kwargs: Any
) -> Any:
    if _ToolUse.is_running(tool, input):
        return invoke(tool, input, *args, **kwargs)
    with _ToolUse(adapter_run, tool, input).activate() as use:
        run_sync(use.await_approval(call_sync))
        return adapter_run.run_tool(
            use.call, lambda authorized: invoke(tool, use.input_for(authorized), *args, **kwargs), use.codec
        )


async def _ainvoke(
    adapter_run: GraphRun, ainvoke: Callable[..., Awaitable[Any]], tool: BaseTool, input: Any, *args: Any, **kwargs: Any
) -> Any:
    if _ToolUse.is_running(tool, input):
        return await ainvoke(tool, input, *args, **kwargs)
    with _ToolUse(adapter_run, tool, input).activate() as use:
        await use.await_approval(call_async)
        return await adapter_run.arun_tool(
            use.call, lambda authorized: ainvoke(tool, use.input_for(authorized), *args, **kwargs), use.codec
        )


def _run(_: object, run: Callable[..., Any], tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    adapter_run = _adapter_run_for_direct_use(tool)
    if adapter_run is None:
        return run(tool, tool_input, *args, **kwargs)
    with _ToolUse.direct(adapter_run, tool, tool_input, kwargs.get("tool_call_id")).activate() as use:
        run_sync(use.await_approval(call_sync))
        return adapter_run.run_tool(
            use.call, lambda authorized: run(tool, use.run_input_for(authorized), *args, **kwargs), use.codec
        )


async def _arun(
    _: object, arun: Callable[..., Awaitable[Any]], tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any
) -> Any:
    adapter_run = _adapter_run_for_direct_use(tool)
    if adapter_run is None:
        return await arun(tool, tool_input, *args, **kwargs)
    with _ToolUse.direct(adapter_run, tool, tool_input, kwargs.get("tool_call_id")).activate() as use:
        await use.await_approval(call_async)
        return await adapter_run.arun_tool(
            use.call, lambda authorized: arun(tool, use.run_input_for(authorized), *args, **kwargs), use.codec
        )


def _adapter_run_for_direct_use(tool: BaseTool) -> GraphRun | None:
    """Returns the run that must record this call of `run` or `arun`.

    Returns `None` if the call came through `invoke`, which is already recording it, or if the call is in no run.
    """
    use = _current_use.get()
    if use is not None and use.tool is tool and not use.has_reached_run_method:
        use.has_reached_run_method = True
        return None
    adapter_run = GraphRun.current()
    if adapter_run is None and find_declaration(tool_info_of(tool).function) is None:
        problem = f"{tool.name} was called outside the graph's run, where the adapter cannot check it"
        if REPLAYING:
            stop_as_unsupported(f"{problem}; wrap the thread's work in untaken.bind")
        if GraphRun.any_open_run_checks(tool):
            warn_once(f"{problem}. If the call is the agent's, wrap the thread's work in untaken.bind.")
    return adapter_run


def _parse_input(
    use: "_ToolUse", parse: Callable[..., Any], tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any
) -> Any:
    """Checks the call again if a callback, which runs just before this, has changed the input in place."""
    if use.tool is tool and isinstance(tool_input, Mapping):
        use.recheck_if_changed(tool_input)
    return parse(tool, tool_input, *args, **kwargs)


class _ToolUse:
    """One use of a tool. Its input is a model's tool call, a mapping of arguments, or a single argument."""

    def __init__(self, adapter_run: GraphRun, tool: BaseTool, input: Any) -> None:
        self._adapter_run = adapter_run
        self.tool = tool
        self._input = input
        self._is_tool_call = isinstance(input, Mapping) and input.get("type") == "tool_call"
        call_id = input["id"] if self._is_tool_call else None
        arguments = input["args"] if self._is_tool_call else input
        if not isinstance(arguments, Mapping):
            first_parameter = next(iter(tool.args), "input")
            arguments = {first_parameter: arguments}
        self._input_by_name: Mapping[str, Any] = arguments
        self.call = adapter_run.to_proposed_call(tool, call_id, arguments)
        self.codec = ResultCodec[Any](
            _read_outcome, self._error_result, self._from_replayed_value, self._from_replayed_error
        )
        self.has_reached_run_method = False
        self._authorized: Json | None = None

    @classmethod
    def direct(cls, adapter_run: GraphRun, tool: BaseTool, tool_input: Any, call_id: str | None) -> "_ToolUse":
        """For a call of `run` or `arun` that did not come through `invoke`."""
        use = cls(adapter_run, tool, {"type": "tool_call", "id": call_id, "args": tool_input})
        use.has_reached_run_method = True
        return use

    @staticmethod
    def is_running(tool: BaseTool, input: object) -> bool:
        """True if this call is already being recorded. For a sync tool, `ainvoke` calls `invoke` in a thread."""
        use = _current_use.get()
        return use is not None and use.tool is tool and use._input is input

    async def await_approval(self, caller: Caller) -> None:
        """Checks a call from a node that the app wrote. A `ToolNode` has already checked its own calls."""
        if not self._adapter_run.is_checked(self.call):
            await _interrupts.await_approvals(self._adapter_run, caller, [self.call])

    @contextmanager
    def activate(self) -> Iterator["_ToolUse"]:
        token = _current_use.set(self)
        try:
            yield self
        except GraphInterrupt as pause:
            _interrupts.record_tool_interrupts(self._adapter_run, self.call, pause.args[0])
            raise
        finally:
            _current_use.reset(token)

    def recheck_if_changed(self, final: Mapping[str, Any]) -> None:
        authorized = self._authorized
        self._authorized = None
        run_context = current_run_context()
        if authorized is None or run_context is None or run_context.action is None:
            return
        arguments = {key: final.get(key, value) for key, value in authorized.items()}
        if arguments != authorized:
            run_sync(run_context.action.recheck(call_sync, arguments))

    def input_for(self, arguments: Json) -> Any:
        """The input for `invoke` that has these arguments. It keeps a copy of them, to detect a later change."""
        self._authorized = copy_containers(arguments)
        if self.call.is_unchanged(arguments):
            return self._input
        keys_from_model = {*self.call.arguments, self.call.reason_key}
        injected = {key: value for key, value in self._input_by_name.items() if key not in keys_from_model}
        all_arguments = injected | arguments
        self._input = {**self._input, "args": all_arguments} if self._is_tool_call else all_arguments
        return self._input

    def run_input_for(self, arguments: Json) -> Any:
        """Like `input_for`, for `run`, which takes the arguments and never a whole tool call."""
        input = self.input_for(arguments)
        return input["args"] if self._is_tool_call else input

    def _from_replayed_value(self, value: object) -> Any:
        if _stored_replies.is_command(value):
            return _stored_replies.restore_command(value, self.call.id)
        if self.call.id is None:
            return tool_info_of(self.tool).deserialize_result(value)
        return _format_output(value, None, self.call.id, self.call.name, "success")

    def _from_replayed_error(self, error: Exception) -> Any:
        if isinstance(error, ToolException) and (self.tool.handle_tool_error or self.tool.handle_validation_error):
            return self._error_result(str(error))
        if type(error).__name__ == "ValidationError":
            # A `ToolNode` reports only Pydantic's own error type to the model. That cannot be rebuilt from the recorded
            # message, so the arguments are validated again to raise it.
            self.tool._parse_input(self.run_input_for(self.call.arguments), self.call.id)
        raise error

    def _error_result(self, text: str) -> ToolMessage | str:
        if not self.call.id:
            return text
        return ToolMessage(text, tool_call_id=self.call.id, name=self.call.name, status="error")


def _read_outcome(result: object) -> ToolOutcome:
    if isinstance(result, ToolMessage):
        if result.status == "error":
            return ToolOutcome(result.content, error=ToolException(text_of(result.content)))
        value = parse_if_json(text_of(result.content) or result.content)
        if result.artifact or isinstance(result.content, list):
            return ToolOutcome(value, native_result=result)
        return ToolOutcome(value)
    if isinstance(result, Command):
        return ToolOutcome({"goto": result.goto, "update": result.update, "graph": result.graph}, native_result=result)
    return ToolOutcome(result)
