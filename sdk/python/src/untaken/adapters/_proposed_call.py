"""A tool call that a model proposes, what the framework knows about the tool, and how its result is converted."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from untaken._declaration import Tool, find_declaration
from untaken._replay.deserialization import deserialize, return_type
from untaken._serialization import Json
from untaken._shapes import copy_containers
from untaken._vocabulary import Effect

from ._messages import parse_if_json

T = TypeVar("T")


@dataclass(frozen=True)
class ToolInfo:
    """A tool's function, which `untaken.tool` may have decorated, and its MCP annotations."""

    function: object = None
    read_only: bool | None = None
    destructive: bool | None = None

    def to_declaration(self, name: str) -> Tool:
        declaration = find_declaration(self.function)
        if declaration is None:
            return Tool(name, effect=self._effect_from_annotations())
        return declaration if declaration.name == name else replace(declaration, name=name)

    def deserialize_result(self, result: object) -> Any:
        """Converts a recorded result to the type that the function returns."""
        result_type = return_type(self.function if callable(self.function) else None)
        if result_type is str and isinstance(result, dict | list):
            # The function returned JSON text, which was parsed before it was recorded.
            return json.dumps(result, ensure_ascii=False)
        return deserialize(result, result_type)

    def _effect_from_annotations(self) -> Effect:
        if self.read_only:
            return "read"
        if self.destructive is False:
            return "reversible"
        # In MCP, a tool that writes is destructive unless it says otherwise.
        if self.destructive or self.read_only is False:
            return "irreversible"
        return "unknown"


@dataclass(frozen=True)
class ProposedCall:
    """A tool call as the model made it."""

    id: str | None
    tool: Tool
    arguments: Json
    """The arguments without the reason."""
    reason: str | None = None
    reason_key: str | None = None
    """The name of the reason parameter that was removed, if the model gave one."""
    has_valid_json: bool = True
    """False if the model's arguments were not a JSON object. The framework then gets them unchanged."""
    is_subagent: bool = False
    """True if the call only passes the work to another agent."""

    @classmethod
    def parse(cls, call_id: str | None, tool: Tool, raw_arguments: object, reason_key: str | None) -> "ProposedCall":
        parsed = parse_if_json(raw_arguments) or {}
        if not isinstance(parsed, Mapping):
            return cls(call_id, tool, {}, has_valid_json=False)
        # A verdict is cached for these arguments, so a hook that mutates the framework's copy must not change them.
        arguments = copy_containers(parsed)
        if reason_key is None or reason_key not in arguments:
            return cls(call_id, tool, arguments)
        reason = arguments.pop(reason_key)
        if not isinstance(reason, str):
            reason = None
        return cls(call_id, tool, arguments, reason, reason_key)

    @property
    def name(self) -> str:
        return self.tool.name

    def is_unchanged(self, authorized: Json) -> bool:
        """True if no reason was removed and nothing was transformed, so the tool can get what the model sent."""
        return self.reason_key is None and authorized is self.arguments


@dataclass(frozen=True)
class ToolOutcome:
    """What a framework's result says about a call."""

    value: object
    native_result: object = None
    """The framework's result itself, if it cannot be rebuilt from `value`."""
    error: BaseException | None = None
    """A failure that the framework has already turned into a result."""
    is_paused: bool = False


def _reraise(error: Exception) -> Any:
    raise error


@dataclass(frozen=True)
class ResultCodec(Generic[T]):
    """Reads a framework's result of a call, and builds one for a call that does not run."""

    read: Callable[[T], ToolOutcome]
    from_denial: Callable[[str], T]
    """Receives the sentence that tells the model about the denial."""
    from_replayed_value: Callable[[Any], T]
    """Receives the value from the engine or from a simulator."""
    from_replayed_error: Callable[[Exception], T | Awaitable[T]] = _reraise
    """Handles a replayed error as the framework would have handled the tool's own."""
