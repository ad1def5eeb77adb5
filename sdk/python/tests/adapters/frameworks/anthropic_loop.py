"""In a plain loop on the Anthropic client."""

from functools import cache
from typing import Any

import anthropic

from .app import INSTRUCTIONS, MODEL
from .loops import ChatLoop

_anthropic = cache(anthropic.Anthropic)


class AnthropicLoop(ChatLoop):
    def rebuilt_call(self, reply: Any) -> object:
        return anthropic.types.Message.model_validate(reply).content[0].input

    def tell(self, result: Any) -> None:
        self.history.append({"role": "user", "content": [result]})

    def bare(self, call: Any) -> Any:
        return {"type": "tool_result", "tool_use_id": call.id, "content": self.result_of(call.name, call.input)}

    async def ask(self) -> tuple[str, list[Any]]:
        tools = [{"name": name, "input_schema": schema} for name, schema in self.definitions()]
        request: Any = {
            "model": MODEL,
            "max_tokens": 500,
            "system": INSTRUCTIONS,
            "messages": self.history,
            "tools": tools,
        }
        if self.mode == "stream":
            with _anthropic().messages.stream(**request) as stream:
                reply = stream.get_final_message()
        else:
            reply = _anthropic().messages.create(**request)
        self.history.append({"role": "assistant", "content": reply.content})
        text = "".join(block.text for block in reply.content if block.type == "text")
        return text, [block for block in reply.content if block.type == "tool_use"]
