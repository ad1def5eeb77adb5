"""A model's call under replay: the reply that the engine holds, or the changes that a live call must make."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn

from untaken._boundary import Live, plain
from untaken._model import ModelBoundary, Prompt
from untaken._replay import REPLAYING
from untaken._replay.connection import Json
from untaken._replay.engine import engine
from untaken._scope import current_scope

from ._exchange import unfolded


@dataclass(frozen=True)
class Changes:
    """`None` leaves that part of the request as it is, and empty instructions are none at all."""

    model: str | None = None
    instructions: str | None = None


class Use(NamedTuple):
    id: str
    name: str
    arguments: Any

    @property
    def text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class Stored:
    value: Any
    """The framework's own reply. A substituted one has none, nor has one from stock instrumentation."""
    parts: list[Json]

    @property
    def text(self) -> str:
        return "".join(str(part["content"]) for part in self.parts if part["type"] == "text")

    @property
    def uses(self) -> list[Use]:
        calls = [part for part in self.parts if part["type"] == "tool_call"]
        return [
            Use(call.get("id") or f"call_replayed_{index}", call["name"], unfolded(call.get("arguments")) or {})
            for index, call in enumerate(calls)
        ]


class TurnBoundary(ModelBoundary):
    def __init__(
        self, site: str, prompt: Prompt, send: Callable[[Changes], Any], told: Callable[[Any], tuple[object, object]]
    ) -> None:
        super().__init__(site, prompt)
        self._send, self._told = send, told

    def use(self, answer: Json) -> Stored:
        return Stored(answer["value"], [part for said in answer.get("messages") or () for part in said["parts"]])

    def live(self, answer: Json, live: Live) -> Live:
        return partial(self._send, Changes(answer.get("model"), answer.get("instructions")))

    def told(self, value: Any) -> Json:
        output, messages = self._told(value)
        return {"value": plain(output), "messages": plain(messages)}


def refuse(why: str) -> NoReturn:
    """Stops the rollout as `unsupported`, here."""
    scope = current_scope()
    engine.refuse(scope.site if scope else None, why)


def refuse_unseen(tools: Iterable[str]) -> None:
    """For the tools of a request whose calls would never come to the adapter."""
    if REPLAYING and (names := ", ".join(tools)):
        refuse(f"the model is offered {names}, which the adapter cannot keep from running")


def refuse_conversation(conversation: object) -> None:
    if REPLAYING and conversation:
        refuse("a live call would add to a conversation that the provider keeps")
