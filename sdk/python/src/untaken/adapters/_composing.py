"""Makes up the reply that an API would have given, from only its text and its calls."""

from ._exchange import Json
from ._replayed import Stored

_ID = "replayed"


def chat_completion(said: Stored, model: str) -> Json:
    message: Json = {"role": "assistant", "content": said.text or None}
    if uses := said.uses:
        message["tool_calls"] = [
            {"id": use.id, "type": "function", "function": {"name": use.name, "arguments": use.text}} for use in uses
        ]
    return {
        "id": f"chatcmpl-{_ID}",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if uses else "stop"}],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    }


def response(said: Stored, model: str) -> Json:
    output: list[Json] = []
    if said.text:
        content = [{"type": "output_text", "text": said.text, "annotations": []}]
        output.append({"type": "message", "id": f"msg_{_ID}", "role": "assistant", "content": content})
    output += [{"type": "function_call", "call_id": it.id, "name": it.name, "arguments": it.text} for it in said.uses]
    return {
        "id": f"resp_{_ID}",
        "object": "response",
        "created_at": 0,
        "model": model,
        "status": "completed",
        "output": [item | {"status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 0,
            "output_tokens": 0,
            "total_tokens": 0,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def anthropic_message(said: Stored, model: str) -> Json:
    text = [{"type": "text", "text": said.text}] if said.text else []
    uses = [{"type": "tool_use", "id": use.id, "name": use.name, "input": use.arguments} for use in said.uses]
    return {
        "id": f"msg_{_ID}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [*text, *uses],
        "stop_reason": "tool_use" if uses else "end_turn",
        "usage": {"input_tokens": 0, "output_tokens": 0},
    }
