"""The adapter's run for LangGraph, which knows how to read LangChain's tools."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.pydantic import get_fields
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Interrupt

from untaken._tool_call import Attempt

from .. import _reason
from .._adapter_run import AdapterRun
from .._compatibility import is_enforcing
from .._options import Options
from .._proposed_call import ProposedCall, ToolInfo

REPLAYED_REQUEST = "untaken.replayed"
"""The value of the interrupt that a replay raises in place of a tool's own, since the tool's code does not run."""

_enforcing_runs: set["GraphRun"] = set()


class GraphRun(AdapterRun):
    pause_types = (GraphBubbleUp,)

    def __init__(self, options: Options, tools: Mapping[str, BaseTool]) -> None:
        super().__init__(options)
        self._tools = tools
        outer = GraphRun.current()
        if outer is not None:
            # A graph inside another graph pauses with the outer one, so its state must be in the outer bookmark.
            self.approvals = outer.approvals
            self.decisions_by_call_id = outer.decisions_by_call_id
            self.interrupted_calls = outer.interrupted_calls

    @contextmanager
    def open(self, *, name: str | None, input: object, session: str | None, token: str | None) -> Iterator[None]:
        with super().open(name=name, input=input, session=session, token=token):
            if is_enforcing(self.options):
                _enforcing_runs.add(self)
            try:
                yield
            finally:
                _enforcing_runs.discard(self)

    @staticmethod
    def any_open_run_checks(tool: BaseTool) -> bool:
        """True if a run that is open now, in any thread, checks the calls of this tool."""
        return any(adapter_run.is_action(tool.name) for adapter_run in _enforcing_runs.copy())

    def new_attempt(self) -> Attempt:
        return Attempt(GraphInterrupt, _make_replayed_interrupt)

    def is_action(self, name: str) -> bool:
        """True if the graph or the options have a tool with this name, so that its calls are recorded as actions."""
        return name in self._tools or name in self.declared_tools

    def tool_info(self, name: str) -> ToolInfo:
        return tool_info_of(self._tools[name]) if name in self._tools else ToolInfo()

    def to_proposed_call(self, tool: BaseTool, call_id: str | None, tool_input: Mapping[str, Any]) -> ProposedCall:
        """The call as the model made it, without the state and the store that `ToolNode` adds."""
        parameters = _parameters(tool)
        fields = () if isinstance(tool.args_schema, dict) else get_fields(tool.get_input_schema())
        arguments = {}
        for key, value in tool_input.items():
            is_injected = key not in parameters and (key in fields or isinstance(value, ToolRuntime))
            if not is_injected:
                arguments[key] = value
        own_parameters = _reason.own_parameters(tool.args_schema) if isinstance(tool.args_schema, dict) else parameters
        return self.make_proposed_call(call_id, tool.name, arguments, own_parameters, tool_info_of(tool))

    def proposed_call_by_name(self, name: str, arguments: Mapping[str, Any]) -> ProposedCall:
        if name in self._tools:
            return self.to_proposed_call(self._tools[name], None, arguments)
        return ProposedCall(None, self.declaration(name, ToolInfo()), dict(arguments))


def _make_replayed_interrupt() -> GraphInterrupt:
    return GraphInterrupt((Interrupt(REPLAYED_REQUEST, uuid.uuid4().hex),))


def _parameters(tool: BaseTool) -> Mapping[str, Any]:
    if isinstance(tool.args_schema, dict):
        return tool.args_schema.get("properties") or {}
    return tool.args


def tool_info_of(tool: BaseTool) -> ToolInfo:
    metadata = tool.metadata or {}
    # `langchain.mcp` nests a tool's annotations, and `langchain-mcp-adapters` does not.
    hints = metadata.get("mcp", {}).get("tool", {}).get("annotations") or metadata
    return ToolInfo(
        function=getattr(tool, "func", None) or getattr(tool, "coroutine", None),
        read_only=hints.get("read_only_hint", hints.get("readOnlyHint")),
        destructive=hints.get("destructive_hint", hints.get("destructiveHint")),
    )
