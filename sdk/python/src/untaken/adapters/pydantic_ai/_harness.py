"""What the harness must know of Pydantic AI's tools and deferred calls."""

from collections.abc import Sequence

from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    DeferredToolResults,
    ModelMessage,
    ModelResponse,
    ToolApproved,
    ToolDefinition,
    ToolReturnPart,
)

from untaken import Answer

from .._harness import Harness
from .._options import Options
from .._proposal import Known, Proposal


class AgentHarness(Harness):
    pauses = (ApprovalRequired, CallDeferred)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.calls: dict[str | None, Proposal] = {}
        """Each call as the model made it, from before its validation until it runs."""
        self.functions: dict[str, object] = {}

    def known(self, tool: ToolDefinition) -> Known:
        hints = tool.annotations
        return Known(self.functions.get(tool.name), *((hints.read_only, hints.destructive) if hints else ()))

    def call_of(self, tool: ToolDefinition, call_id: str | None, arguments: object) -> Proposal:
        parameters = tool.parameters_json_schema.get("properties", ())
        return self.propose(call_id, tool.name, arguments, parameters, self.known(tool))

    def hear(self, history: Sequence[ModelMessage], results: DeferredToolResults) -> None:
        for call_id, answer in results.approvals.items():
            granted = answer is True or isinstance(answer, ToolApproved)
            self._conclude(history, call_id, Answer(granted=granted, approver=results.answered_by.get(call_id)))

    def hear_refusals(self, history: Sequence[ModelMessage]) -> None:
        """A handler of the app's may refuse a call within the run, which shows only in the history."""
        for part in history[-1].parts if history else ():
            if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                self._conclude(history, part.tool_call_id, Answer(granted=False))

    def _conclude(self, history: Sequence[ModelMessage], call_id: str, answer: Answer) -> None:
        if waiting := self.waiting.for_call(call_id):
            calls = (part for it in reversed(history) if isinstance(it, ModelResponse) for part in it.tool_calls)
            self.conclude(waiting, answer, next((it.args for it in calls if it.tool_call_id == call_id), None))
