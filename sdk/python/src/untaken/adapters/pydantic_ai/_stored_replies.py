"""Converts a stored reply to what Pydantic AI's models return, and applies a replay's overrides to a request."""

from copy import copy
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    InstructionPart,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel

from .._model_replay import StoredReply, stop_as_unsupported


def restore_response(model: str, stored: StoredReply) -> ModelResponse:
    if stored.native_reply is not None:
        (recorded,) = ModelMessagesTypeAdapter.validate_python([stored.native_reply])
        if not isinstance(recorded, ModelResponse):
            stop_as_unsupported("the fixture holds a request as a reply")
        return recorded
    text_parts = [TextPart(stored.text)] if stored.text else []
    call_parts = [ToolCallPart(call.name, call.arguments, call.id) for call in stored.tool_calls]
    return ModelResponse([*text_parts, *call_parts], model_name=model)


def with_model_name(model: Model, name: str | None) -> Model:
    """Returns the same provider's model with this name, or `model` itself if `name` is `None`."""
    if name is None:
        return model
    if isinstance(model, WrapperModel):
        wrapper = copy(model)
        wrapper.wrapped = with_model_name(model.wrapped, name)
        return wrapper
    if not hasattr(model, "_model_name"):
        stop_as_unsupported(f"{type(model).__name__} has no model's name to swap")
    model_type: Any = type(model)
    # A new model is constructed if possible, because the constructor picks the request format from the name.
    other: Any = model_type(name, provider=model.provider, settings=model.settings) if model.provider else copy(model)
    other._model_name = name
    new_model: Model = other
    return new_model


def with_instructions(
    messages: list[ModelMessage], parameters: ModelRequestParameters, text: str | None
) -> tuple[list[ModelMessage], ModelRequestParameters]:
    if text is None:
        return messages, parameters
    history = [_without_instructions(item) if isinstance(item, ModelRequest) else item for item in messages]
    return history, replace(parameters, instruction_parts=[InstructionPart(text)] if text else [])


def _without_instructions(request: ModelRequest) -> ModelRequest:
    parts = [part for part in request.parts if not isinstance(part, SystemPromptPart)]
    return replace(request, parts=parts, instructions=None)
