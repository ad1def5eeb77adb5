"""A scripted model behind the HTTP APIs of OpenAI and Anthropic, on loopback."""

import json
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import Any

Json = dict[str, Any]

INPUT_TOKENS = 100
OUTPUT_TOKENS = 7

_ids = count(1)


@dataclass
class ScriptedCall:
    """A call that the model makes. It gives its reason only if the tool's schema asks for one."""

    name: str
    arguments: Json = field(default_factory=dict)
    reason: str = "It is the next step"
    id: str = field(default_factory=lambda: f"call_{next(_ids)}")
    text: str | None = None
    """The input of a custom tool, in the place of arguments."""


Turn = str | ScriptedCall | list[ScriptedCall] | int
"""An answer, one or more calls, or an HTTP status to fail with."""


def schemas(request: Json) -> dict[str, Json]:
    """The parameters of each tool that a request offers."""
    tools = [tool.get("function", tool) for tool in request.get("tools", [])]
    return {tool["name"]: tool.get("parameters") or tool.get("input_schema") or {} for tool in tools if "name" in tool}


def results(request: Json) -> list[str]:
    """What the tools have returned so far, in any of the APIs."""
    items = request.get("messages") or request["input"]
    blocks = [block for it in items for block in (it["content"] if isinstance(it.get("content"), list) else [it])]
    kinds = ("tool", "function_call_output", "tool_result")
    return [str(it.get("output") or it["content"]) for it in blocks if it.get("type", it.get("role")) in kinds]


class Provider(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns: list[Turn] = []
        self.bodies: list[bytes] = []
        self.echoed_keys: tuple[str, ...] = ()
        """The fields of a request that its reply repeats, as a reply of the Responses API does."""
        self._model: Callable[[Json], Turn] | None = None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def play(self, *turns: Turn) -> None:
        self.turns = list(turns)
        self.bodies = []
        self._model = None

    def respond_with(self, model: Callable[[Json], Turn]) -> None:
        """For rollouts, whose requests come in no order that a list could foresee."""
        self.turns = []
        self.bodies = []
        self._model = model

    def turn_for(self, request: Json) -> Turn:
        return self._model(request) if self._model else self.turns.pop(0) if self.turns else 400

    @property
    def requests(self) -> list[Json]:
        return [json.loads(body) for body in self.bodies]


class _Handler(BaseHTTPRequestHandler):
    server: Provider

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.bodies.append(body)
        request = json.loads(body)
        turn = self.server.turn_for(request) if _is_valid(request) else 400
        if isinstance(turn, int):
            self._send(turn, "application/json", json.dumps({"error": {"message": "refused by the script"}}))
            return
        text = turn if isinstance(turn, str) else ""
        uses = [turn] if isinstance(turn, ScriptedCall) else turn if isinstance(turn, list) else []
        whole, events = _APIS[self.path.partition("?")[0].rpartition("/")[2]]
        reply = whole(request["model"], text, [(use, _arguments(use, request)) for use in uses])
        reply |= {key: request[key] for key in self.server.echoed_keys if key in request}
        if request.get("stream"):
            self._send(200, "text/event-stream", "".join(map(_event, events(reply))))
        else:
            self._send(200, "application/json", json.dumps(reply))

    def _send(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _is_valid(request: Json) -> bool:
    """The rules of the real APIs that a change to the tools could break."""
    tools = [tool.get("function", tool) for tool in request.get("tools", [])]
    strict = [tool["parameters"] for tool in tools if tool.get("strict")]
    if any(set(it["required"]) != set(it["properties"]) or it["additionalProperties"] for it in strict):
        return False
    for tool in tools:
        if any(set(tool["input_schema"].get("required", ())) - set(it) for it in tool.get("input_examples", ())):
            return False
    choice = request.get("tool_choice")
    if isinstance(choice, dict) and choice["type"] == "allowed_tools":
        allowed = {it.get("function", it)["name"] for it in choice.get("allowed_tools", choice)["tools"]}
        return bool(allowed) and allowed <= set(schemas(request))
    return bool(tools) or "tool_choice" not in request


def _arguments(use: ScriptedCall, request: Json) -> Json:
    properties = schemas(request).get(use.name, {}).get("properties", {})
    asked = [key for key in ("untaken_reason", "reason") if key in properties and key not in use.arguments]
    return dict.fromkeys(asked[:1], use.reason) | use.arguments


def _event(data: Json) -> str:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


def _halves(text: str) -> list[str]:
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _chat(model: str, text: str, uses: list[tuple[ScriptedCall, Json]]) -> Json:
    message: Json = {"role": "assistant", "content": text or None}
    if uses:
        message["tool_calls"] = [
            {"id": use.id, "type": "function", "function": {"name": use.name, "arguments": json.dumps(arguments)}}
            if use.text is None
            else {"id": use.id, "type": "custom", "custom": {"name": use.name, "input": use.text}}
            for use, arguments in uses
        ]
    return {
        "id": f"chatcmpl-{next(_ids)}",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if uses else "stop"}],
        "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": 107},
    }


def _chat_events(reply: Json) -> Iterator[Json]:
    (choice,) = reply["choices"]
    head = reply | {"object": "chat.completion.chunk", "usage": None}
    deltas: list[Json] = [{"role": "assistant"}]
    deltas += [{"content": half} for half in _halves(choice["message"]["content"] or "") if half]
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        first, second = _halves(call["function"]["arguments"])
        deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": first}}]})
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": second}}]})
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield head | {"choices": [], "usage": reply["usage"]}


def _response(model: str, text: str, uses: list[tuple[ScriptedCall, Json]]) -> Json:
    output: list[Json] = [
        {
            "type": "function_call",
            "id": f"fc_{use.id}",
            "call_id": use.id,
            "name": use.name,
            "arguments": json.dumps(it),
        }
        if use.text is None
        else {"type": "custom_tool_call", "id": f"ctc_{use.id}", "call_id": use.id, "name": use.name, "input": use.text}
        for use, it in uses
    ]
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content})
    return {
        "id": f"resp_{next(_ids)}",
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "completed",
        "output": [item | {"status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": 107,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _response_events(reply: Json) -> Iterator[Json]:
    events: list[Json] = [{"type": "created", "response": reply | {"output": [], "status": "in_progress"}}]
    for index, item in enumerate(reply["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "function_call":
            events.append(at | {"type": "output_item.added", "item": item | {"arguments": ""}})
            events.append(at | {"type": "function_call_arguments.delta", "delta": item["arguments"]})
        else:
            (part,) = item["content"]
            at["content_index"] = 0
            events.append(at | {"type": "output_item.added", "item": item | {"content": []}})
            events.append(at | {"type": "content_part.added", "part": part | {"text": ""}})
            events.append(at | {"type": "output_text.delta", "delta": part["text"], "logprobs": []})
        events.append(at | {"type": "output_item.done", "item": item})
    events.append({"type": "completed", "response": reply})
    return (it | {"type": f"response.{it['type']}", "sequence_number": n} for n, it in enumerate(events))


def _message(model: str, text: str, uses: list[tuple[ScriptedCall, Json]]) -> Json:
    content: list[Json] = [{"type": "tool_use", "id": use.id, "name": use.name, "input": it} for use, it in uses]
    return {
        "id": f"msg_{next(_ids)}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content or [{"type": "text", "text": text}],
        "stop_reason": "tool_use" if uses else "end_turn",
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }


def _message_events(reply: Json) -> Iterator[Json]:
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None, "usage": usage}}
    for index, block in enumerate(reply["content"]):
        if block["type"] == "text":
            start = {"text": ""}
            deltas = [{"type": "text_delta", "text": it} for it in _halves(block["text"])]
        else:
            halves = _halves(json.dumps(block["input"]))
            start = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": it} for it in halves]
        yield {"type": "content_block_start", "index": index, "content_block": block | start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": OUTPUT_TOKENS}
    yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


_APIS = {
    "completions": (_chat, _chat_events),
    "responses": (_response, _response_events),
    "messages": (_message, _message_events),
}
