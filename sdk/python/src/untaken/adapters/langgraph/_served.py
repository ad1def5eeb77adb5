"""Stored replies, results and state as LangChain's own objects."""

import json
from collections.abc import Iterator
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage, messages_from_dict
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.types import Command

from .._replayed import Stored, refuse

_MESSAGE_TYPES = ("human", "ai", "system", "tool", "chat", "remove", "AIMessageChunk")
_SHARED = ("content", "additional_kwargs", "response_metadata", "usage_metadata", "id", "name")


class StoredModel(BaseChatModel):
    """Going through a chat model makes the callbacks fire, and with them a graph's stream of messages."""

    reply: AIMessage

    @classmethod
    def of(cls, real: BaseChatModel, stored: Stored) -> "StoredModel":
        if stored.value is not None:
            reply = AIMessage.model_validate({**stored.value, "type": "ai"})
        else:
            calls = [{"id": use.id, "name": use.name, "args": use.arguments} for use in stored.uses]
            reply = AIMessage(stored.text, tool_calls=calls)
        return cls(reply=reply, cache=False, tags=real.tags, disable_streaming=real.disable_streaming)

    @property
    def _llm_type(self) -> str:
        return "untaken-replay"

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self.reply)])

    def _stream(self, *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
        reply = self.reply
        calls: list[tuple[Any, Any]] = [(call, json.dumps(call["args"])) for call in reply.tool_calls]
        calls += [(call, call["args"]) for call in reply.invalid_tool_calls]
        chunks = [
            tool_call_chunk(name=it["name"], args=text, id=it["id"], index=n) for n, (it, text) in enumerate(calls)
        ]
        fields = {name: getattr(reply, name) for name in _SHARED}
        yield ChatGenerationChunk(message=AIMessageChunk(**fields, tool_call_chunks=chunks, chunk_position="last"))


def revived(value: Any) -> Any:
    """Recorded JSON, with each message in it a message again."""
    if isinstance(value, list):
        return [revived(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") in _MESSAGE_TYPES and "additional_kwargs" in value:
        return messages_from_dict([{"type": value["type"], "data": value}])[0]
    return {key: revived(item) for key, item in value.items()}


def is_command(value: object) -> bool:
    return isinstance(value, dict) and value.keys() == {"goto", "update", "graph"}


def command(value: Any, call_id: str | None) -> Command[Any]:
    goto, update = value["goto"], revived(value["update"])
    if not all(isinstance(it, str) and "<" not in it for it in (goto if isinstance(goto, list) else [goto])):
        refuse("the tool's result holds a Send, which cannot be built again from its record")
    messages = update.get("messages") if isinstance(update, dict) else update
    answers = [it for it in messages if isinstance(it, ToolMessage)] if isinstance(messages, list) else []
    if answers and call_id:
        answers[-1].tool_call_id = call_id  # A live model has given the same call another id.
    return Command(graph=value["graph"], goto=goto, update=update)
