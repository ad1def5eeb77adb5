"""Builds a complete reply from the events of a stream. A stream that was cut short gives a partial reply."""

from collections.abc import Iterable

from untaken._serialization import Json

from ._messages import parse_if_json


def assemble_chat_completion(chunks: Iterable[Json]) -> Json:
    reply: Json = {}
    choices: dict[int, Json] = {}
    calls_by_choice: dict[int, dict[int, Json]] = {}
    for chunk in chunks:
        reply |= _without_nulls(chunk)
        for chunk_choice in chunk.get("choices") or ():
            index = chunk_choice.get("index", 0)
            delta = chunk_choice.get("delta") or {}
            choice = choices.setdefault(index, {"index": index, "message": {"role": "assistant"}})
            choice["finish_reason"] = chunk_choice.get("finish_reason") or choice.get("finish_reason")
            _append_text(choice["message"], delta, "content", "refusal")
            for call_delta in delta.get("tool_calls") or ():
                _apply_call_delta(choice["message"], calls_by_choice.setdefault(index, {}), call_delta)
    return reply | {"object": "chat.completion", "choices": list(choices.values())}


def _apply_call_delta(message: Json, calls_by_index: dict[int, Json], delta: Json) -> None:
    index = delta.get("index", 0)
    if index not in calls_by_index:
        call_type = "custom" if delta.get("custom") else "function"
        calls_by_index[index] = {"id": delta.get("id"), "type": call_type, call_type: {}}
        message.setdefault("tool_calls", []).append(calls_by_index[index])
    call = calls_by_index[index]
    call_type = call["type"]
    _append_text(call[call_type], delta.get(call_type) or {}, "name", "arguments", "input")


def assemble_response(events: Iterable[Json]) -> Json:
    reply: Json = {}
    finished_items = []
    for event in events:
        reply = event.get("response") or reply
        if event.get("type") == "response.output_item.done":
            finished_items.append(event["item"])
    return reply | {"output": reply.get("output") or finished_items}


def assemble_anthropic_message(events: Iterable[Json]) -> Json:
    reply: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                reply = event["message"]
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                _append_text(blocks[event["index"]], event["delta"], "text", "thinking", "signature", "partial_json")
            case "message_delta":
                usage = reply.get("usage", {}) | _without_nulls(event.get("usage") or {})
                reply |= event["delta"]
                reply["usage"] = usage
    for block in blocks.values():
        arguments_text = block.pop("partial_json", None)
        if arguments_text:
            block["input"] = parse_if_json(arguments_text)
    return reply | {"content": list(blocks.values())}


def _without_nulls(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def _append_text(target: Json, delta: Json, *keys: str) -> None:
    for key in keys:
        if delta.get(key):
            target[key] = (target.get(key) or "") + delta[key]
