"""Passes each call of a tool through the run's harness."""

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

from untaken._calling import Caller, awaiting, blocking, finish
from untaken._declaration import declaration_of

from .._exchange import Json, text_of, unfolded
from .._intercept import intercept, under_replay
from .._proposal import Outcome, Proposal, Results
from .._replayed import refuse
from . import _interrupts, _served
from ._harness import GraphHarness, facts_of

_running: ContextVar["_Use | None"] = ContextVar("untaken.langgraph.use", default=None)


def install() -> None:
    intercept(BaseTool, "invoke", GraphHarness.current, _invoke)
    for kind in (BaseTool, StructuredTool, Tool):
        intercept(kind, "ainvoke", GraphHarness.current, _ainvoke)
    intercept(ToolNode, "invoke", GraphHarness.current, _invoke_node)
    intercept(ToolNode, "ainvoke", GraphHarness.current, _ainvoke_node)
    for name in ("run", "arun"):
        intercept(BaseTool, name, under_replay, _run)


def _run(_: object, run: Callable[..., Any], tool: BaseTool, *args: Any, **kwargs: Any) -> Any:
    """Every way to use a tool ends here, even one that goes round the harness or has lost the run's context."""
    use = _running.get()
    if (use is None or use.tool is not tool) and declaration_of(facts_of(tool).function) is None:
        refuse(f"{tool.name} was called where the adapter cannot see it; use `invoke`, in the graph's own context")
    return run(tool, *args, **kwargs)


def found_in(graph: Pregel[Any, Any, Any, Any]) -> dict[str, BaseTool]:
    graphs = [graph, *(subgraph for _, subgraph in graph.get_subgraphs(recurse=True))]
    # `with_fallbacks` and `with_config` put a runnable around the node.
    nodes = [node.bound for it in graphs for node in getattr(it, "nodes", {}).values()]
    nodes = [getattr(node, "runnable", None) or getattr(node, "bound", node) for node in nodes]
    return {name: tool for node in nodes if isinstance(node, ToolNode) for name, tool in node.tools_by_name.items()}


def _invoke_node(
    harness: GraphHarness, invoke: Callable[..., Any], node: ToolNode, input: Any, *args: Any, **kwargs: Any
) -> Any:
    finish(_interrupts.settle(harness, blocking, _calls(harness, node, input)))
    return invoke(node, input, *args, **kwargs)


async def _ainvoke_node(
    harness: GraphHarness, ainvoke: Callable[..., Awaitable[Any]], node: ToolNode, input: Any, *args: Any, **kwargs: Any
) -> Any:
    await _interrupts.settle(harness, awaiting, _calls(harness, node, input))
    return await ainvoke(node, input, *args, **kwargs)


def _calls(harness: GraphHarness, node: ToolNode, input: Any) -> list[Proposal]:
    tools = node.tools_by_name
    calls, _ = node._parse_input(input)
    return [harness.call_of(tools[it["name"]], it["id"], it["args"]) for it in calls if it["name"] in tools]


def _invoke(
    harness: GraphHarness, invoke: Callable[..., Any], tool: BaseTool, input: Any, *args: Any, **kwargs: Any
) -> Any:
    if _Use.is_running(tool, input):
        return invoke(tool, input, *args, **kwargs)
    with _Use(harness, tool, input).watched() as use:
        finish(use.settle(blocking))
        return harness.run(use.call, lambda it: invoke(tool, use.input(it), *args, **kwargs), use.results)


async def _ainvoke(
    harness: GraphHarness, ainvoke: Callable[..., Awaitable[Any]], tool: BaseTool, input: Any, *args: Any, **kwargs: Any
) -> Any:
    if _Use.is_running(tool, input):
        return await ainvoke(tool, input, *args, **kwargs)
    with _Use(harness, tool, input).watched() as use:
        await use.settle(awaiting)
        return await harness.arun(use.call, lambda it: ainvoke(tool, use.input(it), *args, **kwargs), use.results)


class _Use:
    """A tool's input, which is a model's tool call, bare arguments, or the text of a lone argument."""

    def __init__(self, harness: GraphHarness, tool: BaseTool, input: Any) -> None:
        self._harness, self.tool, self._input = harness, tool, input
        self._is_call = isinstance(input, Mapping) and input.get("type") == "tool_call"
        given = input["args"] if self._is_call else input
        self._given = given if isinstance(given, Mapping) else {next(iter(tool.args), "input"): given}
        self.call = harness.call_of(tool, input["id"] if self._is_call else None, self._given)
        self.results = Results[Any](_outcome, self._denial, self._served, self._failed)

    @staticmethod
    def is_running(tool: BaseTool, input: object) -> bool:
        """An async call of a sync tool comes round again, as a sync call in a thread with the very same input."""
        use = _running.get()
        return use is not None and use.tool is tool and use._input is input

    async def settle(self, caller: Caller) -> None:
        """A `ToolNode` has done this already, and a node of the app's own making has not."""
        if not self._harness.is_judged(self.call):
            await _interrupts.settle(self._harness, caller, [self.call])

    @contextmanager
    def watched(self) -> Iterator["_Use"]:
        token = _running.set(self)
        try:
            yield self
        except GraphInterrupt as pause:
            _interrupts.request_within(self._harness, self.call, pause.args[0])
            raise
        finally:
            _running.reset(token)

    def input(self, arguments: Json) -> Any:
        if not self.call.is_untouched(arguments):
            made = {*self.call.arguments, self.call.reason_key}
            given = {key: value for key, value in self._given.items() if key not in made} | arguments
            self._input = {**self._input, "args": given} if self._is_call else given
        return self._input

    def _served(self, value: object) -> Any:
        if _served.is_command(value):
            return _served.command(value, self.call.id)
        if self.call.id is None:
            return facts_of(self.tool).typed(value)
        return _format_output(value, None, self.call.id, self.call.name, "success")

    def _failed(self, error: Exception) -> Any:
        if isinstance(error, ToolException) and (self.tool.handle_tool_error or self.tool.handle_validation_error):
            return self._denial(str(error))
        if type(error).__name__ == "ValidationError":
            # A `ToolNode` tells the model only of Pydantic's own error, which cannot be built from a message.
            given = self.input(self.call.arguments)
            self.tool._parse_input(given["args"] if self._is_call else given, self.call.id)
        raise error

    def _denial(self, text: str) -> ToolMessage | str:
        return (
            ToolMessage(text, tool_call_id=self.call.id, name=self.call.name, status="error") if self.call.id else text
        )


def _outcome(result: object) -> Outcome:
    if isinstance(result, ToolMessage):
        if result.status == "error":
            return Outcome(result.content, error=ToolException(text_of(result.content)))
        value = unfolded(text_of(result.content) or result.content)
        return Outcome(value, whole=result if result.artifact or isinstance(result.content, list) else None)
    if isinstance(result, Command):
        return Outcome({"goto": result.goto, "update": result.update, "graph": result.graph}, whole=result)
    return Outcome(result)
