"""Records the events of a client's stream without changing its type, so that the client's helpers keep working."""

import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from untaken._serialization import Json

from .._apis import ProviderApi
from .._messages import ModelOutput, dump_models
from .._model_turn import ModelTurn

# The turn ends at any of these, because a consumer may stop reading there and start to run the tool calls.
_LAST_EVENTS = {"response.completed", "response.incomplete", "response.failed", "message_stop"}


def parse_events(lines: bytes) -> list[Json]:
    """Returns the JSON objects in the `data` lines of server-sent events."""
    events = []
    for line in lines.splitlines():
        if line.startswith(b"data:"):
            with suppress(ValueError):  # Such as `[DONE]`.
                events.append(json.loads(line.removeprefix(b"data:")))
    return [event for event in events if isinstance(event, dict)]


class StreamRecorder:
    def __init__(self, turn: ModelTurn, api: ProviderApi, stream: Any) -> None:
        self._turn = turn
        self._api = api
        self._events: list[Json] = []
        self._unfinished_line = b""
        events = getattr(stream, "_iterator", None)
        http = getattr(stream, "http_response", None)
        if isinstance(events, AsyncIterator):
            stream._iterator = self._arecord_events(events)
        elif events:
            stream._iterator = self._record_events(events)
        elif http:
            # The app has asked for the raw response, and each way to read that goes through one of these.
            http.iter_bytes = partial(self._record_chunks, http.iter_bytes)
            http.aiter_bytes = partial(self._arecord_chunks, http.aiter_bytes)

    def end(self) -> None:
        self._turn.end(self._read_output)

    def _record_events(self, events: Iterator[object]) -> Iterator[object]:
        with self._turn.end_after_stream(self._read_output):
            for event in events:
                self._add_event(event)
                yield event

    async def _arecord_events(self, events: AsyncIterator[object]) -> AsyncIterator[object]:
        with self._turn.end_after_stream(self._read_output):
            async for event in events:
                self._add_event(event)
                yield event

    def _record_chunks(self, read: Callable[..., Iterator[bytes]], *args: Any, **kwargs: Any) -> Iterator[bytes]:
        with self._turn.end_after_stream(self._read_output):
            for chunk in read(*args, **kwargs):
                self._add_chunk(chunk)
                yield chunk

    async def _arecord_chunks(
        self, read: Callable[..., AsyncIterator[bytes]], *args: Any, **kwargs: Any
    ) -> AsyncIterator[bytes]:
        with self._turn.end_after_stream(self._read_output):
            async for chunk in read(*args, **kwargs):
                self._add_chunk(chunk)
                yield chunk

    def _add_chunk(self, chunk: bytes) -> None:
        lines, _, self._unfinished_line = (self._unfinished_line + chunk).rpartition(b"\n")
        for event in parse_events(lines):
            self._add_event(event)

    def _add_event(self, event: object) -> None:
        event_json = dump_models(event)
        self._events.append(event_json)
        if isinstance(event_json, dict) and event_json.get("type") in _LAST_EVENTS:
            self.end()

    def _read_output(self) -> ModelOutput:
        return self._api.read_reply(self._api.assemble_stream(self._events))
