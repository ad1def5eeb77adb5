"""A model's prompt and reply, and their messages in the format of the GenAI semantic conventions."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

Messages: TypeAlias = str | Sequence[Any]
"""Plain text, messages with a `role` and text `content`, or messages with the GenAI conventions' `parts`."""


@dataclass(frozen=True)
class Prompt:
    """The request to a model, as `call_model` records it."""

    model: str
    """The name of the model."""
    messages: Messages | None = None
    """The conversation so far. Plain text counts as one message from the user."""
    _: KW_ONLY
    instructions: str | Sequence[Mapping[str, Any]] | None = None
    """The system prompt."""
    tools: Sequence[Mapping[str, Any]] | None = None
    """The definitions of the tools that the model is offered."""
    parameters: Mapping[str, Any] | None = None
    """Other settings of the request, such as `temperature`."""
    version: str | None = None
    """The version of the prompt's template."""


@dataclass(frozen=True)
class Reply:
    """A model's answer and its token counts, as `call_model` records them."""

    messages: Messages | None = None
    """What the model said. Plain text counts as one message from the assistant."""
    _: KW_ONLY
    input_tokens: int | None = None
    """All the input tokens, including the cached ones."""
    output_tokens: int | None = None
    cached_input_tokens: int | None = None
    reasoning_tokens: int | None = None
    id: str | None = None
    """The provider's id for the response."""


def to_genai_messages(messages: Messages | None, default_role: str) -> object:
    """Converts plain text, and messages with text content, to messages with `parts`. Anything else is unchanged."""
    if isinstance(messages, str):
        return [{"role": default_role, "parts": _text_parts(messages)}]
    if isinstance(messages, (list, tuple)):
        return [_to_genai_message(message) for message in messages]
    return messages


def to_genai_instructions(instructions: str | Sequence[Mapping[str, Any]] | None) -> object:
    return _text_parts(instructions) if isinstance(instructions, str) else instructions


def without_system_messages(messages: Sequence[Any]) -> list[Any]:
    return [message for message in messages if not _is_system_message(message)]


def _is_system_message(message: object) -> bool:
    return isinstance(message, Mapping) and message.get("role") in ("system", "developer")


def _to_genai_message(message: object) -> object:
    if isinstance(message, dict) and message.keys() == {"role", "content"} and isinstance(message["content"], str):
        return {"role": message["role"], "parts": _text_parts(message["content"])}
    return message


def _text_parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "content": text}]
