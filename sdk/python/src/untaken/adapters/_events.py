"""Takes a whole reply apart into the events by which its API would have streamed it."""

import json
from collections.abc import Iterator

from ._exchange import Json


def chat_completion(reply: Json) -> Iterator[Json]:
    head = reply | {"object": "chat.completion.chunk", "usage": None}
    for choice in reply["choices"]:
        delta = dict(choice["message"])
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
        at = {"index": choice.get("index", 0)}
        yield head | {"choices": [at | {"delta": delta, "finish_reason": None}]}
        yield head | {"choices": [at | {"delta": {}, "finish_reason": choice.get("finish_reason")}]}
    if reply.get("usage"):
        yield head | {"choices": [], "usage": reply["usage"]}


def response(reply: Json) -> Iterator[Json]:
    events: list[Json] = [{"type": "created", "response": reply | {"output": [], "status": "in_progress"}}]
    for index, item in enumerate(reply["output"]):
        events += ({"output_index": index, "item_id": item.get("id"), **event} for event in _item_events(item))
    status = reply.get("status")
    events.append({"type": status if status in ("incomplete", "failed") else "completed", "response": reply})
    return (it | {"type": f"response.{it['type']}", "sequence_number": number} for number, it in enumerate(events))


def _item_events(item: Json) -> Iterator[Json]:
    match item.get("type"):
        case "function_call":
            yield {"type": "output_item.added", "item": item | {"arguments": ""}}
            yield {"type": "function_call_arguments.delta", "delta": item["arguments"]}
            yield {"type": "function_call_arguments.done", "name": item["name"], "arguments": item["arguments"]}
        case "message":
            yield {"type": "output_item.added", "item": item | {"content": []}}
            for index, part in enumerate(item["content"]):
                yield from ({"content_index": index, **event} for event in _part_events(part))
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


def anthropic_message(reply: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
    for index, block in enumerate(reply["content"]):
        start, deltas = _block_deltas(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {key: reply.get(key) for key in ("stop_reason", "stop_sequence")}
    yield {"type": "message_delta", "delta": ending, "usage": reply.get("usage") or {"output_tokens": 0}}
    yield {"type": "message_stop"}


def _block_deltas(block: Json) -> tuple[Json, list[Json]]:
    match block["type"]:
        case "text" | "thinking" as kind:
            return {kind: ""}, [{"type": f"{kind}_delta", kind: block[kind]}]
        case "tool_use":
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        case _:
            return {}, []
