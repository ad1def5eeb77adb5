"""Splits a complete reply into the events with which its API would have streamed it."""

import json
from collections.abc import Iterator

from untaken._serialization import Json


def chat_completion_events(reply: Json) -> Iterator[Json]:
    common_fields = reply | {"object": "chat.completion.chunk", "usage": None}
    for choice in reply["choices"]:
        delta = dict(choice["message"])
        calls = delta.get("tool_calls")
        if calls:
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
        position = {"index": choice.get("index", 0)}
        yield common_fields | {"choices": [position | {"delta": delta, "finish_reason": None}]}
        yield common_fields | {"choices": [position | {"delta": {}, "finish_reason": choice.get("finish_reason")}]}
    if reply.get("usage"):
        yield common_fields | {"choices": [], "usage": reply["usage"]}


def response_events(reply: Json) -> Iterator[Json]:
    events: list[Json] = [{"type": "created", "response": reply | {"output": [], "status": "in_progress"}}]
    for index, item in enumerate(reply["output"]):
        for event in _item_events(item):
            events.append({"output_index": index, "item_id": item.get("id"), **event})
    status = reply.get("status")
    events.append({"type": status if status in ("incomplete", "failed") else "completed", "response": reply})
    for number, event in enumerate(events):
        yield event | {"type": f"response.{event['type']}", "sequence_number": number}


def _item_events(item: Json) -> Iterator[Json]:
    match item.get("type"):
        case "function_call":
            yield {"type": "output_item.added", "item": item | {"arguments": ""}}
            yield {"type": "function_call_arguments.delta", "delta": item["arguments"]}
            yield {"type": "function_call_arguments.done", "name": item["name"], "arguments": item["arguments"]}
        case "message":
            yield {"type": "output_item.added", "item": item | {"content": []}}
            for index, part in enumerate(item["content"]):
                for event in _part_events(part):
                    yield {"content_index": index, **event}
        case _:
            yield {"type": "output_item.added", "item": item}
    yield {"type": "output_item.done", "item": item}


def _part_events(part: Json) -> Iterator[Json]:
    if part["type"] == "output_text":
        yield {"type": "content_part.added", "part": part | {"text": ""}}
        yield {"type": "output_text.delta", "delta": part["text"], "logprobs": []}
        yield {"type": "output_text.done", "text": part["text"], "logprobs": []}
    else:
        yield {"type": "content_part.added", "part": part}
    yield {"type": "content_part.done", "part": part}


def anthropic_message_events(reply: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
    for index, block in enumerate(reply["content"]):
        yield from _block_events(index, block)
    ending = {key: reply.get(key) for key in ("stop_reason", "stop_sequence")}
    yield {"type": "message_delta", "delta": ending, "usage": reply.get("usage") or {"output_tokens": 0}}
    yield {"type": "message_stop"}


def _block_events(index: int, block: Json) -> Iterator[Json]:
    initial_block = block
    delta = None
    match block["type"]:
        case "text" | "thinking" as key:
            initial_block = block | {key: ""}
            delta = {"type": f"{key}_delta", key: block[key]}
        case "tool_use":
            initial_block = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    yield {"type": "content_block_start", "index": index, "content_block": initial_block}
    if delta is not None:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}
