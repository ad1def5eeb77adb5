"""A stored reply as the Agents SDK's models give one."""

from collections.abc import AsyncIterator
from typing import Any, cast

from agents import ModelResponse, Usage
from agents.items import TResponseStreamEvent
from openai._models import construct_type
from openai.types.responses import Response, ResponseStreamEvent

from .. import _composing, _events
from .._exchange import Json
from .._replayed import Stored


def response(model: str, stored: Stored) -> ModelResponse:
    whole = cast(Response, construct_type(value=_reply(model, stored), type_=Response))
    counts = whole.usage
    usage = Usage(requests=1)
    if counts is not None:
        usage.input_tokens, usage.output_tokens = counts.input_tokens, counts.output_tokens
        usage.total_tokens = counts.total_tokens
    return ModelResponse(list(whole.output), usage, whole.id)


async def events(model: str, stored: Stored) -> AsyncIterator[TResponseStreamEvent]:
    for event in _events.response(_reply(model, stored)):
        yield cast(Any, construct_type(value=event, type_=ResponseStreamEvent))


def _reply(model: str, stored: Stored) -> Json:
    """The record of a reply that was not streamed has only a few of the fields."""
    return _composing.response(stored, model) | {key: it for key, it in (stored.value or {}).items() if it is not None}
