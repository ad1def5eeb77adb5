"""Stands in for a hosted model, so that the example needs no key. It obeys a few fixed phrases of the prompt."""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


def call(name: str, **arguments: object) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": f"call_{name}", "type": "function", "function": function}]}


def answer(messages: list[Json]) -> Json:
    prompt, ticket, last = messages[0]["content"], messages[1]["content"], messages[-1]
    if last["role"] == "user":
        if order := re.search(r"ORD-\d+", ticket):
            return call("find_charge", order_id=order[0], reason="The ticket names this order")
        return {"content": "Which order is this about?"}
    if "charge_id" in last["content"]:
        charge = json.loads(last["content"])
        window = int(re.findall(r'"window_days": (\d+)', prompt)[0])
        if charge["age_days"] > window and "Escalate a charge that is older" in prompt:
            return call("escalate", charge_id=charge["charge_id"], reason="The charge is outside the window")
        if charge["disputed"] and "Escalate a disputed charge" in prompt:
            return call("escalate", charge_id=charge["charge_id"], reason="The bank has a dispute open")
        return call("issue_refund", charge_id=charge["charge_id"], amount=charge["amount"], reason="A refund is due")
    text = "Your refund is on its way." if "refund_id" in last["content"] else "A colleague will look into this."
    return {"content": f"Thank you for writing. {text}" if "Thank the customer" in prompt else text}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        message = {"role": "assistant", **answer(request["messages"])}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        completion = {"id": "scripted", "object": "chat.completion", "created": 0, "model": "scripted"}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({**completion, "choices": [choice]}).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler) as server:
        print(f"Serving on http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()
