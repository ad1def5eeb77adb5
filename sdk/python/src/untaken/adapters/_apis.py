"""Reads the requests and replies of OpenAI's chat completions and Responses, and of Anthropic's messages."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from untaken._model import Prompt, Reply, without_system_messages
from untaken._serialization import Json

from . import _stream_assembly, _stream_events, _synthetic_replies, _tool_definitions
from ._messages import ModelOutput, content_parts, make_message, text_of, text_parts, tool_call_part, tool_result_part
from ._model_replay import ModelOverrides, StoredReply

# The keys of a request that are not recorded among its parameters.
_NON_PARAMETER_KEYS = {"model", "messages", "input", "system", "instructions", "tools", "stream", "stream_options"}


@dataclass(frozen=True)
class ProviderApi:
    read_message: Callable[[Mapping[str, Any]], Json]
    read_reply: Callable[[Json], ModelOutput]
    assemble_stream: Callable[[Iterable[Json]], Json]
    """Builds a complete reply from the events of a stream."""
    stream_events: Callable[[Json], Iterable[Json]]
    """Splits a complete reply into the events of a stream."""
    synthesize_reply: Callable[[StoredReply, str], Json]
    instructions_key: str | None
    """The request's key for the system prompt, or `None` if the system prompt is a message."""

    def read_request(self, body: Mapping[str, Any]) -> Prompt:
        return Prompt(
            model=str(body.get("model", "unknown")),
            messages=self.read_messages(body.get("messages") or body.get("input") or []),
            instructions=text_parts(body.get("system") or body.get("instructions")) or None,
            tools=[_tool_definitions.to_genai_definition(tool) for tool in body.get("tools") or ()],
            parameters={key: value for key, value in body.items() if key not in _NON_PARAMETER_KEYS},
        )

    def read_messages(self, history: str | Iterable[Mapping[str, Any]]) -> list[Json]:
        if isinstance(history, str):
            return [make_message("user", content_parts(history))]
        return [self.read_message(item) for item in history]

    def apply_overrides(self, body: Json, overrides: ModelOverrides) -> Json:
        body = dict(body)
        if overrides.model:
            body["model"] = overrides.model
        if overrides.instructions is not None:
            self._replace_instructions(body, overrides.instructions)
        return overrides.edits.apply(body)

    def _replace_instructions(self, body: Json, instructions: str) -> None:
        for key in ("messages", "input"):
            if isinstance(body.get(key), list | tuple):
                body[key] = without_system_messages(body[key])
        if self.instructions_key is not None:
            body.pop(self.instructions_key, None)
            if instructions:
                body[self.instructions_key] = instructions
        elif instructions:
            body["messages"] = [{"role": "system", "content": instructions}, *body["messages"]]


def _read_chat_message(message: Mapping[str, Any]) -> Json:
    if message.get("role") == "tool":
        return make_message("tool", [tool_result_part(message.get("tool_call_id"), message.get("content"))])
    parts = content_parts(message.get("content"))
    for call in message.get("tool_calls") or ():
        details = call.get("function") or call.get("custom") or {}
        arguments = details.get("arguments", details.get("input"))
        parts.append(tool_call_part(call.get("id"), details.get("name"), arguments))
    return make_message(message.get("role", "assistant"), parts)


def _read_chat_reply(reply: Json) -> ModelOutput:
    parts = []
    for choice in reply.get("choices") or ():
        parts += _read_chat_message(choice["message"])["parts"]
    return ModelOutput(parts, reply, _read_openai_usage(reply, "prompt_tokens", "completion_tokens"))


def _read_openai_usage(reply: Json, input_key: str, output_key: str) -> Reply:
    usage = reply.get("usage") or {}
    input_details = usage.get(f"{input_key}_details") or {}
    output_details = usage.get(f"{output_key}_details") or {}
    return Reply(
        id=reply.get("id"),
        input_tokens=usage.get(input_key),
        output_tokens=usage.get(output_key),
        cached_input_tokens=input_details.get("cached_tokens"),
        reasoning_tokens=output_details.get("reasoning_tokens"),
    )


def _read_response_item(item: Mapping[str, Any]) -> Json:
    call_id = item.get("call_id")
    match item.get("type", "message"):
        case "message":
            return make_message(item.get("role", "user"), content_parts(item.get("content")))
        case "function_call":
            return make_message("assistant", [tool_call_part(call_id, item.get("name"), item.get("arguments"))])
        case "custom_tool_call":
            return make_message("assistant", [tool_call_part(call_id, item.get("name"), item.get("input"))])
        case "function_call_output" | "custom_tool_call_output":
            return make_message("tool", [tool_result_part(call_id, item.get("output"))])
        case _:
            return make_message("assistant", [item])


def _read_response(reply: Json) -> ModelOutput:
    parts = []
    for item in reply.get("output") or ():
        parts += _read_response_item(item)["parts"]
    return ModelOutput(parts, reply, _read_openai_usage(reply, "input_tokens", "output_tokens"))


def _read_anthropic_message(message: Mapping[str, Any]) -> Json:
    parts = [_read_anthropic_part(part) for part in content_parts(message.get("content"))]
    return make_message(message.get("role", "assistant"), parts)


def _read_anthropic_part(part: Json) -> Json:
    match part["type"]:
        case "tool_use":
            return tool_call_part(part.get("id"), part.get("name"), part.get("input"))
        case "tool_result":
            return tool_result_part(part.get("tool_use_id"), text_of(part.get("content")) or part.get("content"))
        case _:
            return part


def _read_anthropic_reply(reply: Json) -> ModelOutput:
    usage = reply.get("usage") or {}
    # The GenAI conventions count cached tokens as input, and Anthropic counts them separately.
    input_keys = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    input_tokens = sum(usage.get(key) or 0 for key in input_keys)
    counts = Reply(
        id=reply.get("id"),
        input_tokens=input_tokens if usage else None,
        output_tokens=usage.get("output_tokens"),
        cached_input_tokens=usage.get("cache_read_input_tokens"),
    )
    return ModelOutput(_read_anthropic_message(reply)["parts"], reply, counts)


CHAT = ProviderApi(
    read_message=_read_chat_message,
    read_reply=_read_chat_reply,
    assemble_stream=_stream_assembly.assemble_chat_completion,
    stream_events=_stream_events.chat_completion_events,
    synthesize_reply=_synthetic_replies.make_chat_completion,
    instructions_key=None,
)
RESPONSES = ProviderApi(
    read_message=_read_response_item,
    read_reply=_read_response,
    assemble_stream=_stream_assembly.assemble_response,
    stream_events=_stream_events.response_events,
    synthesize_reply=_synthetic_replies.make_response,
    instructions_key="instructions",
)
ANTHROPIC = ProviderApi(
    read_message=_read_anthropic_message,
    read_reply=_read_anthropic_reply,
    assemble_stream=_stream_assembly.assemble_anthropic_message,
    stream_events=_stream_events.anthropic_message_events,
    synthesize_reply=_synthetic_replies.make_anthropic_message,
    instructions_key="system",
)
