"""Converts a stored reply to what the Agents SDK's models return."""

from collections.abc import AsyncIterator
from typing import Any, cast

from agents import ModelResponse, Usage
from agents.items import TResponseStreamEvent
from openai._models import construct_type
from openai.types.responses import Response, ResponseStreamEvent

from untaken._serialization import Json

from .. import _stream_events, _synthetic_replies
from .._model_replay import StoredReply


def restore_response(model: str, stored: StoredReply) -> ModelResponse:
    reply = cast(Response, construct_type(value=_complete_reply(model, stored), type_=Response))
    counts = reply.usage
    usage = Usage(requests=1)
    if counts is not None:
        usage.input_tokens = counts.input_tokens
        usage.output_tokens = counts.output_tokens
        usage.total_tokens = counts.total_tokens
    return ModelResponse(list(reply.output), usage, reply.id)


async def restore_events(model: str, stored: StoredReply) -> AsyncIterator[TResponseStreamEvent]:
    for event in _stream_events.response_events(_complete_reply(model, stored)):
        yield cast(Any, construct_type(value=event, type_=ResponseStreamEvent))


def _complete_reply(model: str, stored: StoredReply) -> Json:
    """Fills in the fields that the record lacks. For a reply that was not streamed, it has only a few."""
    recorded_fields = {key: value for key, value in (stored.native_reply or {}).items() if value is not None}
    return _synthetic_replies.make_response(stored, model) | recorded_fields
