"""Builds messages in the format of the GenAI semantic conventions, whichever framework they came from."""

import json
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from untaken._model import Reply
from untaken._serialization import Json


@dataclass(frozen=True)
class ModelOutput:
    """A model's reply, as an adapter read it."""

    parts: Sequence[Mapping[str, Any]]
    native_reply: object
    """The reply in the framework's own format, from which a replay rebuilds it."""
    usage: Reply | None = None
    """The reply's id and token counts."""

    @property
    def tool_calls(self) -> list[Mapping[str, Any]]:
        return [part for part in self.parts if part["type"] == "tool_call"]

    def to_messages(self, output_tools: Container[str]) -> list[Json]:
        """Returns the reply as one assistant message.

        A call to an output tool is really a structured answer. It becomes text, or it would look like a skipped action.
        """
        parts = []
        for part in self.parts:
            if part["type"] == "tool_call" and part["name"] in output_tools:
                part = _content_part(json.dumps(part.get("arguments"), default=str))
            parts.append(part)
        return [make_message("assistant", parts)]


def make_message(role: str, parts: Iterable[Mapping[str, Any]]) -> Json:
    return {"role": role, "parts": list(parts)}


def content_parts(content: object) -> list[Json]:
    """Converts a message's content, which every API gives as text or as a list of blocks."""
    if isinstance(content, list | tuple):
        return [_content_part(block) for block in content]
    return [_content_part(content)] if content else []


def _content_part(block: object) -> Json:
    text = block.get("text") if isinstance(block, Mapping) else block
    if isinstance(text, str):
        return {"type": "text", "content": text}
    if isinstance(block, Mapping):
        return {"type": "unknown", **block}
    return {"type": "unknown", "content": block}


def text_parts(content: object) -> list[Json]:
    return [part for part in content_parts(content) if part["type"] == "text"]


def text_of(content: object) -> str | None:
    return "\n".join(part["content"] for part in text_parts(content)) or None


def tool_call_part(call_id: str | None, name: str | None, arguments: object) -> Json:
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": parse_if_json(arguments)}


def tool_result_part(call_id: str | None, result: object) -> Json:
    return {"type": "tool_call_response", "id": call_id, "response": result}


def function_definition(name: str, description: str | None, schema: Mapping[str, Any]) -> Json:
    return {"type": "function", "name": name, "description": description, "parameters": schema}


def parse_if_json(value: object) -> object:
    """Parses text that holds a JSON object or list. Any other value is returned unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def arguments_to_text(arguments: Json) -> str:
    """Converts arguments to JSON text. A `Decimal` from a transform is written as a string, so it stays exact."""
    return json.dumps(arguments, default=str)


def result_to_text(result: object) -> str:
    """Converts a function's result to the text that the providers' APIs expect."""
    if isinstance(result, str):
        return result
    return json.dumps(dump_models(result), default=str)


def dump_models(value: object) -> Any:
    """Replaces each of a provider's Pydantic objects in the value with the JSON that it was parsed from."""
    if isinstance(value, Mapping):
        return {key: dump_models(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [dump_models(item) for item in value]
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    return value
