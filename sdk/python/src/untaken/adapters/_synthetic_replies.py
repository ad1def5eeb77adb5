"""Builds the reply that a provider's API would have given, from only its text and its tool calls."""

from untaken._serialization import Json

from ._model_replay import StoredReply

_ID = "replayed"


def make_chat_completion(stored: StoredReply, model: str) -> Json:
    message: Json = {"role": "assistant", "content": stored.text or None}
    tool_calls = stored.tool_calls
    if tool_calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments_text}}
            for call in tool_calls
        ]
    return {
        "id": f"chatcmpl-{_ID}",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if tool_calls else "stop"}],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    }


def make_response(stored: StoredReply, model: str) -> Json:
    output: list[Json] = []
    if stored.text:
        content = [{"type": "output_text", "text": stored.text, "annotations": []}]
        output.append({"type": "message", "id": f"msg_{_ID}", "role": "assistant", "content": content})
    output += [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments_text}
        for call in stored.tool_calls
    ]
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


def make_anthropic_message(stored: StoredReply, model: str) -> Json:
    text = [{"type": "text", "text": stored.text}] if stored.text else []
    tool_calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in stored.tool_calls
    ]
    return {
        "id": f"msg_{_ID}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [*text, *tool_calls],
        "stop_reason": "tool_use" if tool_calls else "end_turn",
        "usage": {"input_tokens": 0, "output_tokens": 0},
    }
