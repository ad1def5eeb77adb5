"""A model call under replay: the reply that the engine holds, or the changes that a live call must make."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, NoReturn

from untaken._boundary import AppCode
from untaken._model import Prompt
from untaken._model_call import ModelBoundary
from untaken._replay import REPLAYING
from untaken._replay.client import replay_client
from untaken._replay.edits import PromptEdits
from untaken._run_context import current_run_context
from untaken._serialization import Json

from ._messages import parse_if_json


@dataclass(frozen=True)
class ModelOverrides:
    """`None` leaves that part of the request unchanged. Empty instructions remove the system prompt."""

    model: str | None = None
    instructions: str | None = None
    edits: PromptEdits = field(default_factory=PromptEdits)
    """These are applied last."""


class StoredCall(NamedTuple):
    id: str
    name: str
    arguments: Any

    @property
    def arguments_text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class StoredReply:
    native_reply: Any
    """The reply in the framework's own format. A substituted reply has none, nor has one from stock instrumentation."""
    parts: list[Json]

    @property
    def text(self) -> str:
        return "".join(str(part["content"]) for part in self.parts if part["type"] == "text")

    @property
    def tool_calls(self) -> list[StoredCall]:
        calls: list[StoredCall] = []
        for part in self.parts:
            if part["type"] == "tool_call":
                call_id = part.get("id") or f"call_replayed_{len(calls)}"
                calls.append(StoredCall(call_id, part["name"], parse_if_json(part.get("arguments")) or {}))
        return calls


class AdapterModelBoundary(ModelBoundary):
    def __init__(
        self, site: str, prompt: Prompt, send: Callable[[ModelOverrides], Any], encode_reply: Callable[[Any], Json]
    ) -> None:
        super().__init__(site, prompt)
        self._send = send
        self._encode_reply = encode_reply

    def decode_value(self, answer: Json) -> StoredReply:
        parts = []
        for message in answer.get("messages") or ():
            parts += message["parts"]
        return StoredReply(answer["value"], parts)

    def prepare_live(self, answer: Json, app_code: AppCode) -> AppCode:
        self.edits = PromptEdits(answer.get("edits", ()))
        return partial(self._send, ModelOverrides(answer.get("model"), answer.get("instructions"), self.edits))

    def encode_value(self, value: Any) -> Json:
        return self._encode_reply(value)


def stop_as_unsupported(why: str) -> NoReturn:
    """Stops the rollout at the current site."""
    run_context = current_run_context()
    replay_client.stop_as_unsupported(run_context.site if run_context else None, why)


def refuse_unchecked_tools(tool_names: Iterable[str]) -> None:
    """Under replay, stops if the model is offered any tool whose calls would never reach the adapter."""
    if not REPLAYING:
        return
    names = ", ".join(tool_names)
    if names:
        stop_as_unsupported(f"the model is offered {names}, which the adapter cannot keep from running")


def refuse_hosted_conversation(conversation: object) -> None:
    """Under replay, stops if the request names a conversation that the provider stores."""
    if REPLAYING and conversation:
        stop_as_unsupported("a live call would add to a conversation that the provider keeps")
