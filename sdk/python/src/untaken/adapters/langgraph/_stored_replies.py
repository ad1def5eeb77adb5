"""Converts stored replies, results and state to LangChain's own objects."""

import json
from collections.abc import Iterator
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage, messages_from_dict
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.types import Command

from .._model_replay import StoredReply, stop_as_unsupported

_MESSAGE_TYPES = ("human", "ai", "system", "tool", "chat", "remove", "AIMessageChunk")
_FIELDS_COPIED_TO_CHUNK = ("content", "additional_kwargs", "response_metadata", "usage_metadata", "id", "name")


class StoredModel(BaseChatModel):
    """Returns a stored reply. It is a chat model so that callbacks fire, which a graph's stream of messages needs."""

    reply: AIMessage

    @classmethod
    def of(cls, real: BaseChatModel, stored: StoredReply) -> "StoredModel":
        if stored.native_reply is not None:
            reply = AIMessage.model_validate({**stored.native_reply, "type": "ai"})
        else:
            calls = [{"id": call.id, "name": call.name, "args": call.arguments} for call in stored.tool_calls]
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
        chunks = []
        for index, (call, arguments_text) in enumerate(calls):
            chunks.append(tool_call_chunk(name=call["name"], args=arguments_text, id=call["id"], index=index))
        fields = {name: getattr(reply, name) for name in _FIELDS_COPIED_TO_CHUNK}
        yield ChatGenerationChunk(message=AIMessageChunk(**fields, tool_call_chunks=chunks, chunk_position="last"))


def restore_messages(value: Any) -> Any:
    """Converts each recorded message inside the JSON value back to a LangChain message."""
    if isinstance(value, list):
        return [restore_messages(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") in _MESSAGE_TYPES and "additional_kwargs" in value:
        return messages_from_dict([{"type": value["type"], "data": value}])[0]
    return {key: restore_messages(item) for key, item in value.items()}


def is_command(value: object) -> bool:
    return isinstance(value, dict) and value.keys() == {"goto", "update", "graph"}


def restore_command(value: Any, call_id: str | None) -> Command[Any]:
    goto = value["goto"]
    update = restore_messages(value["update"])
    targets = goto if isinstance(goto, list) else [goto]
    # A `Send` was recorded as an object, or as a placeholder in angle brackets.
    if not all(isinstance(target, str) and "<" not in target for target in targets):
        stop_as_unsupported("the tool's result holds a Send, which cannot be built again from its record")
    messages = update.get("messages") if isinstance(update, dict) else update
    if call_id and isinstance(messages, list):
        _set_last_tool_call_id(messages, call_id)
    return Command(graph=value["graph"], goto=goto, update=update)


def _set_last_tool_call_id(messages: list[object], call_id: str) -> None:
    """Gives the recorded result the id of the current call, which differs if a live model made that call."""
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            message.tool_call_id = call_id
            return
