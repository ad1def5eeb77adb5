"""Converts a stored reply to what Pydantic AI's models return."""

from pydantic_ai import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart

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
