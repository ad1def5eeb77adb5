"""Passes each call of a chat model through the run's harness."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolMessage, message_chunk_to_message

from untaken import Prompt, Reply

from .. import _definitions
from .._exchange import Json, Said, call_part, content_parts, message, result_part
from .._intercept import intercept
from .._streams import aisolated, isolated
from .._turn import Turn
from ._harness import GraphHarness

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}


def install() -> None:
    intercept(BaseChatModel, "invoke", GraphHarness.for_model_call, _invoke)
    intercept(BaseChatModel, "ainvoke", GraphHarness.for_model_call, _ainvoke)
    intercept(BaseChatModel, "stream", GraphHarness.for_model_call, _stream)
    intercept(BaseChatModel, "astream", GraphHarness.for_model_call, _astream)


def _invoke(
    harness: GraphHarness, invoke: Callable[..., AIMessage], model: BaseChatModel, input: Any, *args: Any, **kwargs: Any
) -> AIMessage:
    turn, kwargs = _prepared(harness, model, input, kwargs)
    return turn.take(lambda: invoke(model, input, *args, **kwargs), _reply)


async def _ainvoke(
    harness: GraphHarness,
    ainvoke: Callable[..., Awaitable[AIMessage]],
    model: BaseChatModel,
    input: Any,
    *args: Any,
    **kwargs: Any,
) -> AIMessage:
    turn, kwargs = _prepared(harness, model, input, kwargs)
    return await turn.atake(lambda: ainvoke(model, input, *args, **kwargs), _reply)


def _stream(
    harness: GraphHarness,
    stream: Callable[..., Iterator[AIMessageChunk]],
    model: BaseChatModel,
    input: Any,
    *args: Any,
    **kwargs: Any,
) -> Generator[AIMessageChunk, None, None]:
    turn, kwargs = _prepared(harness, model, input, kwargs)
    return isolated(turn.stream(lambda: stream(model, input, *args, **kwargs), _streamed_reply))


def _astream(
    harness: GraphHarness,
    astream: Callable[..., AsyncIterator[AIMessageChunk]],
    model: BaseChatModel,
    input: Any,
    *args: Any,
    **kwargs: Any,
) -> AsyncGenerator[AIMessageChunk, None]:
    turn, kwargs = _prepared(harness, model, input, kwargs)
    return aisolated(turn.astream(lambda: astream(model, input, *args, **kwargs), _streamed_reply))


def _prepared(harness: GraphHarness, model: BaseChatModel, input: Any, bound: Json) -> tuple[Turn, Json]:
    """By now `bind_tools` has put the tools in the provider's form, so one that stands for structured output looks
    like any other. The graph's own are told from it by name."""
    names = list(filter(None, map(_definitions.name_of, bound.get("tools") or ())))
    offer = harness.offer({name: harness.known(name) for name in names if harness.is_action(name)})
    bound = _definitions.offered(bound, offer)
    answers = set(names) - offer.names if bound.get("tool_choice") not in (None, "auto") else set()
    return offer.turn(lambda: _prompt(model, input, bound), answers), bound


def _prompt(model: BaseChatModel, input: Any, bound: Json) -> Prompt:
    history = model._convert_input(input).to_messages()
    parameters = {key: value for key, value in bound.items() if key not in ("tools", "config", "extra_headers")}
    settings = model._get_ls_params(**parameters)
    return Prompt(
        settings.get("ls_model_name") or type(model).__name__,
        [_message(it) for it in history if it.type != "system"],
        instructions="\n".join(it.text for it in history if it.type == "system") or None,
        tools=[_definitions.described(tool) for tool in bound.get("tools") or ()],
        parameters={
            "temperature": settings.get("ls_temperature"),
            "max_tokens": settings.get("ls_max_tokens"),
            **parameters,
        },
    )


def _message(said: BaseMessage) -> Json:
    if isinstance(said, ToolMessage):
        return message("tool", [result_part(said.tool_call_id, said.content)])
    if isinstance(said, AIMessage):
        calls = [*said.tool_calls, *said.invalid_tool_calls]
        parts = [call_part(call["id"], call["name"], call["args"]) for call in calls]
        return message("assistant", content_parts(str(said.text)) + parts)
    return message(getattr(said, "role", None) or _ROLES.get(said.type, said.type), content_parts(said.content))


def _reply(said: AIMessage) -> Said:
    usage: Mapping[str, Any] = said.usage_metadata or {}
    counts = Reply(
        id=said.response_metadata.get("id"),
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        cached_input_tokens=usage.get("input_token_details", {}).get("cache_read"),
        reasoning_tokens=usage.get("output_token_details", {}).get("reasoning"),
    )
    return Said(_message(said)["parts"], said, counts)


def _streamed_reply(chunks: Sequence[AIMessageChunk]) -> Said:
    whole = message_chunk_to_message(chunks[0] + list(chunks[1:]) if len(chunks) > 1 else chunks[0])
    return _reply(whole)  # type: ignore[arg-type]
