"""Passes each call of a tool through the run's harness."""

from dataclasses import dataclass
from typing import Any

from pydantic_ai import FunctionToolset, RunContext, ToolReturn
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from .._exchange import Json
from .._proposal import Outcome, Results
from ._harness import AgentHarness


@dataclass
class RecordedToolset(WrapperToolset[Any]):
    harness: AgentHarness

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        self.wrapped.apply(self._note_functions)
        return await super().get_tools(ctx)

    def _note_functions(self, toolset: AbstractToolset[Any]) -> None:
        if isinstance(toolset, FunctionToolset):
            self.harness.functions |= {name: tool.function for name, tool in toolset.tools.items()}

    async def call_tool(self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        harness = self.harness
        call = harness.calls.get(ctx.tool_call_id)
        if call is None or call.name != name:
            call = harness.call_of(tool.tool_def, ctx.tool_call_id, tool_args)

        async def execute(allowed: Json) -> Any:
            is_same = allowed is call.arguments
            valid = (
                tool_args if is_same else tool.args_validator.validate_python(allowed, context=ctx.validation_context)
            )
            return await self.wrapped.call_tool(name, valid, ctx, tool)

        return await harness.arun(call, execute, Results(_outcome, str, harness.known(tool.tool_def).typed))


def _outcome(result: object) -> Outcome:
    return Outcome(result.return_value, whole=result) if isinstance(result, ToolReturn) else Outcome(result)
