"""A stored reply as Pydantic AI's models give one, and a request as an intervention changes it."""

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

from .._replayed import Stored, refuse


def response(model: str, stored: Stored) -> ModelResponse:
    if stored.value is not None:
        (recorded,) = ModelMessagesTypeAdapter.validate_python([stored.value])
        return recorded if isinstance(recorded, ModelResponse) else refuse("the fixture holds a request as a reply")
    text = [TextPart(stored.text)] if stored.text else []
    return ModelResponse([*text, *(ToolCallPart(it.name, it.arguments, it.id) for it in stored.uses)], model_name=model)


def renamed(model: Model, name: str | None) -> Model:
    """Another model of the same provider."""
    if name is None:
        return model
    if isinstance(model, WrapperModel):
        wrapper = copy(model)
        wrapper.wrapped = renamed(model.wrapped, name)
        return wrapper
    if not hasattr(model, "_model_name"):
        refuse(f"{type(model).__name__} has no model's name to swap")
    kind: Any = type(model)
    # A model's profile, which shapes its requests, follows from its name when it is made.
    other: Any = kind(name, provider=model.provider, settings=model.settings) if model.provider else copy(model)
    other._model_name = name
    made: Model = other
    return made


def instructed(
    messages: list[ModelMessage], parameters: ModelRequestParameters, text: str | None
) -> tuple[list[ModelMessage], ModelRequestParameters]:
    if text is None:
        return messages, parameters
    bare = [_without_instructions(it) if isinstance(it, ModelRequest) else it for it in messages]
    return bare, replace(parameters, instruction_parts=[InstructionPart(text)] if text else [])


def _without_instructions(request: ModelRequest) -> ModelRequest:
    return replace(
        request, parts=[it for it in request.parts if not isinstance(it, SystemPromptPart)], instructions=None
    )
