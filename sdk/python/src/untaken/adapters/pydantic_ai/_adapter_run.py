"""The adapter's run for Pydantic AI, which tracks its tool calls through validation, hooks and deferral."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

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
from untaken._serialization import Json
from untaken._shapes import copy_containers

from .. import _reason
from .._adapter_run import AdapterRun
from .._messages import parse_if_json
from .._options import Options
from .._proposed_call import ProposedCall, ToolInfo
from . import _changes


class PydanticAIRun(AdapterRun):
    pause_types = (ApprovalRequired, CallDeferred)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.calls: dict[str | None, ProposedCall] = {}
        """The calls by id. Each is added before it is validated."""
        self.changed_by_hooks: set[str | None] = set()
        """The ids of the calls whose arguments one of the app's hooks has changed."""
        self._validated: dict[str | None, Json] = {}
        self.functions: dict[str, object] = {}

    def tool_info(self, tool: ToolDefinition) -> ToolInfo:
        hints = tool.annotations
        function = self.functions.get(tool.name)
        if not hints:
            return ToolInfo(function)
        return ToolInfo(function, read_only=hints.read_only, destructive=hints.destructive)

    def to_proposed_call(self, tool: ToolDefinition, call_id: str | None, arguments: object) -> ProposedCall:
        parameters = _reason.own_parameters(tool.parameters_json_schema)
        return self.make_proposed_call(call_id, tool.name, arguments, parameters, self.tool_info(tool))

    def note_unvalidated(self, call_id: str, raw_arguments: object) -> None:
        """Updates the call with any changes that the app's hooks made before validation."""
        arguments = parse_if_json(raw_arguments) or {}
        if call_id in self.calls and isinstance(arguments, Mapping) and arguments != self.calls[call_id].arguments:
            self._set_arguments(call_id, copy_containers(arguments))

    def note_validated(self, call_id: str, tool: ToolDefinition, validated: Json) -> None:
        """Keeps the arguments as validation left them, so that later changes can be found."""
        self._validated[call_id] = _changes.snapshot(tool, validated)

    def current_proposed_call(self, call_id: str | None, tool: ToolDefinition, validated: Json) -> ProposedCall:
        """Returns the call, updated with any changes that the app's hooks have made since it was validated."""
        before = self._validated.get(call_id, {})
        after = _changes.snapshot(tool, validated)
        self._validated[call_id] = after
        if after != before:
            self._set_arguments(call_id, _changes.apply_changes(self.calls[call_id].arguments, before, after))
        return self.calls[call_id]

    def _set_arguments(self, call_id: str | None, arguments: Json) -> None:
        self.calls[call_id] = replace(self.calls[call_id], arguments=arguments)
        self.changed_by_hooks.add(call_id)

    def record_answers(self, history: Sequence[ModelMessage], results: DeferredToolResults) -> None:
        for call_id, answer in results.approvals.items():
            granted = answer is True or isinstance(answer, ToolApproved)
            approver = results.answered_by.get(call_id)
            self._record_answer_for(history, call_id, Answer(granted=granted, approver=approver))

    def record_refusals(self, history: Sequence[ModelMessage]) -> None:
        """Records the calls that the app's handler refused without a pause. Only the history shows those."""
        if not history:
            return
        for part in history[-1].parts:
            if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                self._record_answer_for(history, part.tool_call_id, Answer(granted=False))

    def _record_answer_for(self, history: Sequence[ModelMessage], call_id: str, answer: Answer) -> None:
        approval = self.approvals.for_call(call_id)
        if approval is not None:
            self.record_final_answer(approval, answer, _find_arguments(history, call_id))


def _find_arguments(history: Sequence[ModelMessage], call_id: str) -> object:
    for message in reversed(history):
        if not isinstance(message, ModelResponse):
            continue
        for call in message.tool_calls:
            if call.tool_call_id == call_id:
                return call.args
    return None
