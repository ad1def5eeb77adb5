"""Passes each call of a chat model through the adapter's run."""

from collections.abc import AsyncGenerator, Callable, Generator, Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    SystemMessage,
    ToolMessage,
    message_chunk_to_message,
)

from untaken import Prompt, Reply
from untaken._replay import REPLAYING
from untaken._replay.edits import PromptEdits
from untaken._serialization import Json

from .. import _tool_definitions
from .._generators import aisolate_context, isolate_context
from .._intercept import intercept, require_attributes
from .._messages import ModelOutput, content_parts, make_message, text_parts, tool_call_part, tool_result_part
from .._model_replay import (
    ModelOverrides,
    StoredReply,
    refuse_hosted_conversation,
    refuse_unchecked_tools,
    stop_as_unsupported,
)
from ._adapter_run import GraphRun
from ._stored_replies import StoredModel

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
_NAME_FIELDS = ("model_name", "model", "model_id")


def install() -> None:
    require_attributes(BaseChatModel, "_convert_input", "_get_ls_params")
    intercept(BaseChatModel, "invoke", GraphRun.current_outside_model_call, _invoke)
    intercept(BaseChatModel, "ainvoke", GraphRun.current_outside_model_call, _ainvoke)
    intercept(BaseChatModel, "stream", GraphRun.current_outside_model_call, _stream)
    intercept(BaseChatModel, "astream", GraphRun.current_outside_model_call, _astream)


def _invoke(adapter_run: GraphRun, invoke: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    request = _Request(adapter_run, invoke, *args, **kwargs)
    return request.turn.call(request.send, _read_reply, request.restore)


async def _ainvoke(adapter_run: GraphRun, ainvoke: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    request = _Request(adapter_run, ainvoke, *args, **kwargs)
    return await request.turn.acall(request.send, _read_reply, request.restore)


def _stream(
    adapter_run: GraphRun, stream: Callable[..., Any], *args: Any, **kwargs: Any
) -> Generator[AIMessageChunk, None, None]:
    request = _Request(adapter_run, stream, *args, **kwargs)
    return isolate_context(request.turn.stream(request.send, _read_streamed_reply, request.restore))


def _astream(
    adapter_run: GraphRun, astream: Callable[..., Any], *args: Any, **kwargs: Any
) -> AsyncGenerator[AIMessageChunk, None]:
    request = _Request(adapter_run, astream, *args, **kwargs)
    return aisolate_context(request.turn.astream(request.send, _read_streamed_reply, request.restore))


class _Request:
    """One call of a chat model's `method`. `bound` holds its keyword arguments, such as those from `bind_tools`."""

    def __init__(
        self,
        adapter_run: GraphRun,
        method: Callable[..., Any],
        model: BaseChatModel,
        /,
        input: Any,
        *args: Any,
        **bound: Any,
    ) -> None:
        self._method = method
        self._model = model
        self._input = input
        self._args = args

        # `bind_tools` has already put the tools in the provider's format, so a tool for structured output looks like
        # any other. The graph's own tools are recognised by name.
        tools = bound.get("tools") or ()
        _refuse_hosted_tools(model, bound)
        names = [name for name in map(_tool_definitions.app_tool_name, tools) if name]
        graph_tools = {name: adapter_run.tool_info(name) for name in names if adapter_run.is_action(name)}
        decision = adapter_run.start_decision(graph_tools)
        self._bound = _tool_definitions.apply_offer(bound, decision.offer)
        must_call_a_tool = self._bound.get("tool_choice") not in (None, "auto")
        output_tools = set(names) - decision.offer.names if must_call_a_tool else set()
        self.turn = decision.start_turn(lambda: _read_prompt(model, input, self._bound), output_tools)

    def send(self, overrides: ModelOverrides) -> Any:
        model = self._model
        input = self._input
        bound = self._bound
        if REPLAYING:
            refuse_hosted_conversation(bound.get("conversation"))
            # The cache is turned off. It would answer a resample with the old reply, and would store the new one.
            model = model.model_copy(update={"cache": False, **_model_name_update(model, overrides.model)})
            if overrides.model and "model" in bound:
                bound = {**bound, "model": overrides.model}
        instructions = overrides.instructions
        if instructions is not None:
            history = [message for message in model._convert_input(input).to_messages() if message.type != "system"]
            input = [SystemMessage(instructions), *history] if instructions else history
        if overrides.edits:
            input, bound = _apply_edits(overrides.edits, model._convert_input(input).to_messages(), bound)
        return self._method(model, input, *self._args, **bound)

    def restore(self, stored: StoredReply) -> Any:
        config = {key: value for key, value in self._bound.items() if key == "config"}
        return self._method(StoredModel.of(self._model, stored), self._input, *self._args, **config)


def _apply_edits(edits: PromptEdits, history: list[BaseMessage], bound: Json) -> tuple[list[BaseMessage], Json]:
    contents = [{"content": item.content, "tool_call_id": getattr(item, "tool_call_id", None)} for item in history]
    edited = edits.apply({"messages": contents, "tools": bound.get("tools")})
    messages = [
        message.model_copy(update={"content": fields["content"]})
        for message, fields in zip(history, edited["messages"], strict=True)
    ]
    return messages, {**bound, "tools": edited["tools"]} if edited["tools"] else bound


def _model_name_update(model: BaseChatModel, name: str | None) -> Json:
    if name is None:
        return {}
    for field in _NAME_FIELDS:
        if field in type(model).model_fields:
            return {field: name}
    return stop_as_unsupported(f"{type(model).__name__} has no model's name to swap")


def _is_run_by_graph(tool: object) -> bool:
    """True if the graph runs this tool, and false if the provider does."""
    if _tool_definitions.app_tool_name(tool) is not None:
        return True
    # These keys hold a function tool in the formats of Gemini and Bedrock.
    return isinstance(tool, Mapping) and bool(tool) and tool.keys() <= {"function_declarations", "toolSpec"}


def _refuse_hosted_tools(model: BaseChatModel, bound: Json) -> None:
    hosted = []
    for tool in bound.get("tools") or ():
        if not _is_run_by_graph(tool):
            hosted.append(_tool_definitions.hosted_tool_label(tool))
    for key in _tool_definitions.HOSTED_TOOL_PARAMETERS:
        if bound.get(key) or getattr(model, key, None):
            hosted.append(key)
    refuse_unchecked_tools(hosted)


def _read_prompt(model: BaseChatModel, input: Any, bound: Json) -> Prompt:
    history = model._convert_input(input).to_messages()
    parameters = {key: value for key, value in bound.items() if key not in ("tools", "config", "extra_headers")}
    settings = model._get_ls_params(**parameters)
    return Prompt(
        settings.get("ls_model_name") or type(model).__name__,
        [_read_message(message) for message in history if message.type != "system"],
        instructions=text_parts([str(message.text) for message in history if message.type == "system"]) or None,
        tools=[_tool_definitions.to_genai_definition(tool) for tool in bound.get("tools") or ()],
        parameters={
            "temperature": settings.get("ls_temperature"),
            "max_tokens": settings.get("ls_max_tokens"),
            **parameters,
        },
    )


def _read_message(message: BaseMessage) -> Json:
    if isinstance(message, ToolMessage):
        return make_message("tool", [tool_result_part(message.tool_call_id, message.content)])
    if isinstance(message, AIMessage):
        calls = [*message.tool_calls, *message.invalid_tool_calls]
        parts = [tool_call_part(call["id"], call["name"], call["args"]) for call in calls]
        return make_message("assistant", content_parts(str(message.text)) + parts)
    role = getattr(message, "role", None) or _ROLES.get(message.type, message.type)
    return make_message(role, content_parts(message.content))


def _read_reply(message: AIMessage) -> ModelOutput:
    usage: Mapping[str, Any] = message.usage_metadata or {}
    counts = Reply(
        id=message.response_metadata.get("id"),
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        cached_input_tokens=usage.get("input_token_details", {}).get("cache_read"),
        reasoning_tokens=usage.get("output_token_details", {}).get("reasoning"),
    )
    return ModelOutput(_read_message(message)["parts"], message, counts)


def _read_streamed_reply(chunks: Sequence[AIMessageChunk]) -> ModelOutput:
    merged = chunks[0] + list(chunks[1:]) if len(chunks) > 1 else chunks[0]
    whole = message_chunk_to_message(merged)
    return _read_reply(whole)  # type: ignore[arg-type]
