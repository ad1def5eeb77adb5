"""Listens to a client's stream without changing its type, so that the client's own helpers go on working."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from .._apis import Api
from .._exchange import Json, Said, plain
from .._turn import Turn

# A consumer may stop at one of these, and run the calls, without ever coming to the stream's end.
_LAST_EVENTS = {"response.completed", "response.incomplete", "response.failed", "message_stop"}


class Tap:
    def __init__(self, turn: Turn, api: Api, stream: Any) -> None:
        self._turn, self._api = turn, api
        self._events: list[Json] = []
        if events := getattr(stream, "_iterator", None):
            stream._iterator = self._atapped(events) if isinstance(events, AsyncIterator) else self._tapped(events)

    def end(self) -> None:
        self._turn.end(self._said)

    def _tapped(self, events: Iterator[object]) -> Iterator[object]:
        with self._turn.watching(self._said):
            for event in events:
                self._hear(event)
                yield event

    async def _atapped(self, events: AsyncIterator[object]) -> AsyncIterator[object]:
        with self._turn.watching(self._said):
            async for event in events:
                self._hear(event)
                yield event

    def _hear(self, event: object) -> None:
        self._events.append(plain(event))
        if getattr(event, "type", None) in _LAST_EVENTS:
            self.end()

    def _said(self) -> Said:
        return self._api.reply(self._api.assemble(self._events))
