"""Finds what the app's hooks did to a call's validated arguments, in the terms in which the model wrote them."""

from collections.abc import Mapping
from typing import Any

from pydantic_ai import ToolDefinition

from untaken._serialization import Json, to_json_value


def snapshot(tool: ToolDefinition, validated: Mapping[str, Any]) -> Json:
    """A function whose one parameter is a model is offered as that model's fields, and so is checked by them."""
    arguments: Json = to_json_value(validated)
    if len(arguments) == 1:
        ((name, value),) = arguments.items()
        if isinstance(value, dict) and name not in tool.parameters_json_schema.get("properties", ()):
            return value
    return arguments


def apply_changes(arguments: Mapping[str, Any], before: Json, after: Json) -> Json:
    """The arguments, with the difference between two snapshots. A default that nobody changed stays out of them."""
    changed = {}
    for name, value in after.items():
        if name not in before or before[name] != value:
            changed[name] = value
        elif name in arguments:
            changed[name] = arguments[name]
    return changed
