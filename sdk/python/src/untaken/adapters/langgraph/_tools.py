"""Passes each call of a tool through the run's harness."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command

from untaken._calling import Caller, awaiting, blocking, finish

from .._exchange import Json, text_of, unfolded
from .._intercept import intercept
from .._proposal import Outcome, Proposal
from . import _interrupts
from ._harness import GraphHarness

_running: ContextVar["_Use | None"] = ContextVar("untaken.langgraph.use", default=None)


def install() -> None:
    intercept(BaseTool, "invoke", GraphHarness.current, _invoke)
    for kind in (BaseTool, StructuredTool, Tool):
        intercept(kind, "ainvoke", GraphHarness.current, _ainvoke)
    intercept(ToolNode, "invoke", GraphHarness.current, _invoke_node)
    intercept(ToolNode, "ainvoke", GraphHarness.current, _ainvoke_node)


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
        return harness.run(use.call, lambda it: invoke(tool, use.input(it), *args, **kwargs), _outcome, use.denial)


async def _ainvoke(
    harness: GraphHarness, ainvoke: Callable[..., Awaitable[Any]], tool: BaseTool, input: Any, *args: Any, **kwargs: Any
) -> Any:
    if _Use.is_running(tool, input):
        return await ainvoke(tool, input, *args, **kwargs)
    with _Use(harness, tool, input).watched() as use:
        await use.settle(awaiting)
        return await harness.arun(
            use.call, lambda it: ainvoke(tool, use.input(it), *args, **kwargs), _outcome, use.denial
        )


class _Use:
    """A tool's input, which is a model's tool call, bare arguments, or the text of a lone argument."""

    def __init__(self, harness: GraphHarness, tool: BaseTool, input: Any) -> None:
        self._harness, self._tool, self._input = harness, tool, input
        self._is_call = isinstance(input, Mapping) and input.get("type") == "tool_call"
        given = input["args"] if self._is_call else input
        self._given = given if isinstance(given, Mapping) else {next(iter(tool.args), "input"): given}
        self.call = harness.call_of(tool, input["id"] if self._is_call else None, self._given)

    @staticmethod
    def is_running(tool: BaseTool, input: object) -> bool:
        """An async call of a sync tool comes round again, as a sync call in a thread with the very same input."""
        use = _running.get()
        return use is not None and use._tool is tool and use._input is input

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

    def denial(self, text: str) -> ToolMessage | str:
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
        return Outcome({"goto": result.goto, "update": result.update}, whole=result)
    return Outcome(result)
