"""In a plain loop on the OpenAI client."""

import asyncio
import json
from contextlib import nullcontext
from functools import cache
from typing import Any

import openai
from pydantic import TypeAdapter

import untaken
from untaken.adapters import Options, loop

from .app import APPROVER, INSTRUCTIONS, MODEL, TICKET, App, async_openai

_openai = cache(openai.OpenAI)


class ChatLoop(App):
    def rebuilt_call(self, reply: Any) -> object:
        (choice,) = openai.types.chat.ChatCompletion.model_validate(reply).choices
        return json.loads(choice.message.tool_calls[0].function.arguments)

    def start(self) -> str | None:
        self.history: list[Any] = [{"role": "user", "content": TICKET}]
        self._calls: list[Any] = []
        return self._run(None)

    def resume(self, granted: bool) -> str | None:
        return self._run((self._token, untaken.Answer(granted=granted, approver=APPROVER)))

    def _run(self, resume: tuple[str, untaken.Answer] | None) -> str | None:
        options: Options = {"session": "ticket-7", **(self.options or {})}
        block = loop.instrument(self.functions, input=TICKET, resume=resume, **options)
        try:
            with nullcontext() if self.options is None else block as tools:
                return asyncio.run(self._loop(tools))
        except untaken.ApprovalRequired as waiting:
            self._token = waiting.token
            return None

    async def _loop(self, tools: loop.Loop | None) -> str:
        while True:
            while self._calls:
                call = self._calls[0]
                if tools is None:
                    self.tell(self.bare(call))
                else:
                    self.tell(await tools.acall(call) if self.mode == "async" else tools.call(call))
                del self._calls[0]
            text, self._calls = await self.ask()
            if not self._calls:
                return text

    def definitions(self) -> list[tuple[str, Any]]:
        return [(function.__name__, TypeAdapter(function).json_schema()) for function in self.functions]

    def result_of(self, name: str, arguments: dict[str, Any]) -> str:
        result = next(it for it in self.functions if it.__name__ == name)(**arguments)
        return result if isinstance(result, str) else json.dumps(result)

    def tell(self, result: Any) -> None:
        self.history.append(result)

    def bare(self, call: Any) -> Any:
        content = self.result_of(call.function.name, json.loads(call.function.arguments))
        return {"role": "tool", "tool_call_id": call.id, "content": content}

    async def ask(self) -> tuple[str, list[Any]]:
        functions = [{"name": name, "parameters": schema} for name, schema in self.definitions()]
        request: Any = {
            "model": MODEL,
            "messages": [{"role": "system", "content": INSTRUCTIONS}, *self.history],
            "tools": [{"type": "function", "function": it} for it in functions],
            "tool_choice": "auto",
        }
        if self.mode == "async":
            async with async_openai() as client:
                reply = await client.chat.completions.create(**request)
        elif self.mode == "stream":
            with _openai().chat.completions.stream(**request) as stream:
                reply = stream.get_final_completion()
        else:
            reply = _openai().chat.completions.create(**request)
        self.history.append(message := reply.choices[0].message)
        return message.content, list(message.tool_calls or ())


class ResponsesLoop(ChatLoop):
    def rebuilt_call(self, reply: Any) -> object:
        return json.loads(openai.types.responses.Response.model_validate(reply).output[0].arguments)

    def bare(self, call: Any) -> Any:
        output = self.result_of(call.name, json.loads(call.arguments))
        return {"type": "function_call_output", "call_id": call.call_id, "output": output}

    async def ask(self) -> tuple[str, list[Any]]:
        tools = [{"type": "function", "name": name, "parameters": schema} for name, schema in self.definitions()]
        request: Any = {"model": MODEL, "instructions": INSTRUCTIONS, "input": self.history, "tools": tools}
        if self.mode == "stream":
            async with async_openai() as client:
                *_, last = [event async for event in await client.responses.create(**request, stream=True)]
            reply = last.response
        else:
            reply = _openai().responses.create(**request)
        self.history += reply.output
        return reply.output_text, [item for item in reply.output if item.type == "function_call"]
