"""Records each call of a Pydantic AI agent as one part of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError
from pydantic_ai import (
    AgentRunResult,
    ApprovalRequired,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessage,
    ModelResponse,
    ModelRetry,
    RunContext,
    ToolCallPart,
    ToolDefinition,
    UserPromptNode,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    CombinedCapability,
    Instrumentation,
    WrapRunHandler,
)
from pydantic_ai.models import Model
from pydantic_ai.toolsets import AbstractToolset

from untaken._replay import REPLAYING
from untaken._serialization import Json
from untaken._shapes import copy_containers
from untaken._sync_async import call_async

from .._intercept import require_attributes
from .._messages import arguments_to_text
from .._options import Options
from . import _outputs
from ._adapter_run import PydanticAIRun
from ._model import RecordedModel
from ._toolset import RecordedToolset

# The bookmark's key in a response's metadata, which is saved with the history and is never shown to the model.
_BOOKMARK_KEY = "untaken"


def install() -> None:
    """Checks that the framework still has every hook that is used here. A removed hook would silently never run."""
    for capability in (Untaken, _Replaying, _Innermost):
        hooks = [name for name in vars(capability) if not name.startswith("_") and name != "adapter_run"]
        require_attributes(AbstractCapability, *hooks)
    require_attributes(ToolDefinition, "kind", "annotations", "parameters_json_schema")
    require_attributes(RunContext, "tool_call_approved", "conversation_id", "partial_output", "validation_context")


def make_capability(options: Options) -> AbstractCapability[Any]:
    capability_type = _Replaying if REPLAYING else Untaken
    outermost = capability_type(PydanticAIRun(options))
    return CombinedCapability([outermost, _Innermost()])


@dataclass
class Untaken(AbstractCapability[Any]):
    adapter_run: PydanticAIRun = field(repr=False)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        # A resumed run must be back in its trace before the stock instrumentation starts another.
        return CapabilityOrdering(position="outermost", wraps=[Instrumentation])

    async def for_run(self, ctx: RunContext[Any]) -> "Untaken":
        return type(self)(PydanticAIRun(self.adapter_run.options))

    def get_wrapper_model(self, model: Model) -> Model:
        return RecordedModel(model, self.adapter_run)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return RecordedToolset(toolset, self.adapter_run)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        adapter_run = self.adapter_run
        last_response = _last_response(ctx.messages)
        token = last_response.metadata.get(_BOOKMARK_KEY) if last_response and last_response.metadata else None
        name = ctx.agent.name if ctx.agent else None
        input = {"prompt": ctx.prompt, "history": ctx.messages} if ctx.messages else ctx.prompt
        with adapter_run.open(name=name, input=input, session=ctx.conversation_id, token=token):
            result = await handler()
            if isinstance(result.output, DeferredToolRequests):
                await _pause(adapter_run, result.output, result.all_messages())
            else:
                adapter_run.output = result.output
            return result

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if isinstance(node, UserPromptNode) and node.deferred_tool_results:
            self.adapter_run.record_answers(ctx.messages, node.deferred_tool_results)
        return node

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: str | Json
    ) -> str | Json:
        proposed = self.adapter_run.to_proposed_call(tool_def, call.tool_call_id, args)
        self.adapter_run.calls[call.tool_call_id] = proposed
        self.adapter_run.changed_by_hooks.discard(call.tool_call_id)
        if proposed.reason_key is None:
            return args
        # The arguments keep their form, because Pydantic validates JSON text and Python values by different rules.
        return arguments_to_text(proposed.arguments) if isinstance(args, str) else copy_containers(proposed.arguments)

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Json
    ) -> Json:
        # The check is made here, before the call starts, so that the stock instrumentation has no span for a pause.
        adapter_run = self.adapter_run
        proposed = adapter_run.current_proposed_call(call.tool_call_id, tool_def, args)
        approver_may_have_edited = call.tool_call_id not in adapter_run.changed_by_hooks
        if ctx.tool_call_approved:
            is_covered = await adapter_run.accept_framework_grant(
                proposed, approver_may_have_edited=approver_may_have_edited
            )
            if is_covered:
                return args
        if tool_def.kind != "external":
            approval = await adapter_run.check_ahead(call_async, proposed)
            if approval is not None:
                raise ApprovalRequired
        return args

    async def on_tool_validate_error(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: str | Json,
        error: ValidationError | ModelRetry,
    ) -> Json:
        self.adapter_run.record_invalid_call(self.adapter_run.calls[call.tool_call_id], error)
        raise error

    async def wrap_output_process(self, ctx: RunContext[Any], *, output: Any, handler: Any, **_: Any) -> Any:
        with _outputs.checked_by(self.adapter_run):
            return await handler(output)


@dataclass
class _Innermost(AbstractCapability[Any]):
    """Sees a call just before and just after validation, to tell a hook's changes from those that validation makes."""

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: str | Json
    ) -> str | Json:
        adapter_run = PydanticAIRun.current()
        if adapter_run is not None:
            adapter_run.note_unvalidated(call.tool_call_id, args)
        return args

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Json
    ) -> Json:
        adapter_run = PydanticAIRun.current()
        if adapter_run is not None:
            adapter_run.note_validated(call.tool_call_id, tool_def, args)
        return args


class _Replaying(Untaken):
    """A separate class for replay, because the mere presence of this hook changes how an agent runs."""

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        adapter_run = self.adapter_run
        results = DeferredToolResults()
        for part in requests.approvals:
            call = adapter_run.calls.get(part.tool_call_id)
            if call is None:
                continue
            unanswered = await adapter_run.check_ahead(call_async, call)
            if unanswered is not None:
                continue  # The engine has been asked already, and left it waiting.
            approval = adapter_run.request_approval(call)
            answer = adapter_run.replayed_answer(approval, call)
            if answer is not None:
                adapter_run.record_final_answer(approval, answer, part.args)
            if approval.granted is not None:
                results.approvals[part.tool_call_id] = approval.granted
        return results if results.approvals else None


async def _pause(adapter_run: PydanticAIRun, requests: DeferredToolRequests, history: Sequence[ModelMessage]) -> None:
    """Records each deferred request for approval, and stores the bookmark in the last response."""
    last_response = _last_response(history)
    if last_response is None:
        return
    for part in requests.approvals:
        call = adapter_run.calls.get(part.tool_call_id)
        if call is None:
            continue
        approval = await adapter_run.check_ahead(call_async, call)
        if approval is None:
            adapter_run.request_approval(call)  # No check required this approval, so the app did.
    last_response.metadata = {**(last_response.metadata or {}), _BOOKMARK_KEY: adapter_run.pause()}


def _last_response(history: Sequence[ModelMessage]) -> ModelResponse | None:
    for message in reversed(history):
        if isinstance(message, ModelResponse):
            return message
    return None
