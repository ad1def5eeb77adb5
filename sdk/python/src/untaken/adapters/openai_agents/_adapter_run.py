"""The adapter's run for the Agents SDK, which knows how to read that SDK's tools and approvals."""

from typing import Any

from agents import FunctionTool, Handoff, RunState

from untaken import Answer

from .. import _reason
from .._adapter_run import AdapterRun
from .._proposed_call import ProposedCall, ToolInfo

ToolOrHandoff = FunctionTool | Handoff[Any, Any]


class AgentsRun(AdapterRun):
    new_input_count: int | None = None
    """How many input items the app passed in. In a run with a session, the first request has the history before them.

    It is `None` if there is no session, and once that history has been recorded.
    """

    def to_proposed_call(self, tool: ToolOrHandoff, call_id: str, arguments: str) -> ProposedCall:
        own_parameters = _reason.own_parameters(schema_of(tool))
        return self.make_proposed_call(call_id, name_of(tool), arguments, own_parameters, tool_info_of(tool))

    def record_answers(self, state: RunState[Any], approver: str | None) -> None:
        """Records the answers that the app has put in the state."""
        for item in state.get_interruptions():
            holder = state
            # The answer for an agent that runs as a tool is kept in that agent's own state.
            nested = holder._find_nested_approval_state(item)
            while nested:
                holder, item = nested
                nested = holder._find_nested_approval_state(item)
            if not holder._context or not item.call_id:
                continue
            approval = self.approvals.for_call(item.call_id)
            if approval is None:
                continue
            granted = holder._context.get_approval_status(approval.pending.tool, item.call_id, existing_pending=item)
            if granted is not None:
                self.record_final_answer(approval, Answer(granted=granted, approver=approver), item.arguments)


def name_of(tool: ToolOrHandoff) -> str:
    return tool.name if isinstance(tool, FunctionTool) else tool.tool_name


def schema_of(tool: ToolOrHandoff) -> dict[str, Any]:
    return tool.params_json_schema if isinstance(tool, FunctionTool) else tool.input_json_schema


def tool_info_of(tool: ToolOrHandoff) -> ToolInfo:
    hints = getattr(tool, "mcp_annotations", None)
    return ToolInfo(
        function=getattr(tool, "__wrapped__", None),
        read_only=getattr(hints, "read_only_hint", None),
        destructive=getattr(hints, "destructive_hint", None),
    )
