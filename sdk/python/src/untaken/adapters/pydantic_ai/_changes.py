"""Finds how the app's hooks changed a call's validated arguments, and applies that to the model's own arguments."""

from collections.abc import Mapping
from typing import Any

from pydantic_ai import ToolDefinition

from untaken._serialization import Json, to_json_value


def snapshot(tool: ToolDefinition, validated: Mapping[str, Any]) -> Json:
    """Copies validated arguments as JSON, in the shape of the tool's schema.

    If a function's only parameter is a Pydantic model, the schema has that model's fields at the top level.
    """
    arguments: Json = to_json_value(validated)
    if len(arguments) == 1:
        ((name, value),) = arguments.items()
        if isinstance(value, dict) and name not in tool.parameters_json_schema.get("properties", ()):
            return value
    return arguments


def apply_changes(arguments: Mapping[str, Any], before: Json, after: Json) -> Json:
    """Applies the difference between two snapshots to `arguments`. Defaults that validation added are left out."""
    changed = {}
    for name, value in after.items():
        if name not in before or before[name] != value:
            changed[name] = value
        elif name in arguments:
            changed[name] = arguments[name]
    return changed
