"""Applies a replay's overrides to a request."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    RetryPromptPart,
    SystemPromptPart,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel

from untaken._replay.edits import PromptEdits
from untaken._serialization import Json

from .._model_replay import ModelOverrides, stop_as_unsupported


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


def override_request(
    messages: list[ModelMessage], parameters: ModelRequestParameters, overrides: ModelOverrides
) -> tuple[list[ModelMessage], ModelRequestParameters]:
    messages, parameters = _with_instructions(messages, parameters, overrides.instructions)
    if not overrides.edits:
        return messages, parameters
    return _with_edits(messages, parameters, overrides.edits)


def _with_instructions(
    messages: list[ModelMessage], parameters: ModelRequestParameters, text: str | None
) -> tuple[list[ModelMessage], ModelRequestParameters]:
    if text is None:
        return messages, parameters
    history = [_without_instructions(item) if isinstance(item, ModelRequest) else item for item in messages]
    return history, replace(parameters, instruction_parts=[InstructionPart(text)] if text else [])


def _without_instructions(request: ModelRequest) -> ModelRequest:
    parts = [part for part in request.parts if not isinstance(part, SystemPromptPart)]
    return replace(request, parts=parts, instructions=None)


def _with_edits(
    messages: list[ModelMessage], parameters: ModelRequestParameters, edits: PromptEdits
) -> tuple[list[ModelMessage], ModelRequestParameters]:
    instruction_parts = parameters.instruction_parts or []
    request = {
        "instructions": [_content_of(part) for part in instruction_parts],
        "messages": [[_content_of(part) for part in message.parts] for message in messages],
        "tools": [{"name": tool.name, "description": tool.description} for tool in parameters.tool_defs.values()],
    }
    edited = edits.apply(request)

    history = [copy(message) for message in messages]
    for message, contents in zip(history, edited["messages"], strict=True):
        message.parts = _with_contents(message.parts, contents)
    descriptions = {tool["name"]: tool["description"] for tool in edited["tools"]}
    return history, replace(
        parameters,
        instruction_parts=_with_contents(instruction_parts, edited["instructions"]) or parameters.instruction_parts,
        function_tools=[replace(tool, description=descriptions[tool.name]) for tool in parameters.function_tools],
        output_tools=[replace(tool, description=descriptions[tool.name]) for tool in parameters.output_tools],
    )


def _content_of(part: object) -> Json:
    """What an edit may change in this part. It is empty for a tool call, for reasoning and for a file."""
    if isinstance(part, ToolReturnPart | RetryPromptPart):
        return {"content": part.content, "tool_call_id": part.tool_call_id}
    if isinstance(part, InstructionPart | SystemPromptPart | UserPromptPart | TextPart):
        return {"content": part.content}
    return {}


def _with_contents(parts: Sequence[Any], contents: list[Json]) -> list[Any]:
    pairs = zip(parts, contents, strict=True)
    return [replace(part, content=fields["content"]) if fields else part for part, fields in pairs]
