"""Adds a parameter to a tool's schema, in which the model says why it makes the call."""

from collections.abc import Container, Mapping
from typing import Any

_PARAMETER = {
    "type": "string",
    "description": "One short sentence on why this call is the right next step, naming the fact that decided it.",
}
_EXAMPLE = "The user asked for this."
# With one of these, a schema may forbid a property that its own `properties` allow.
_RESTRICTING_KEYWORDS = ("$ref", "allOf", "anyOf", "oneOf", "const", "enum", "maxProperties", "propertyNames")


def parameter_name(parameters: Container[str]) -> str:
    """The name of the reason parameter for a tool that already has these parameters."""
    return "untaken_reason" if "reason" in parameters else "reason"


def own_parameters(schema: Mapping[str, Any]) -> Container[str]:
    """The names of the tool's own parameters."""
    if not _can_add_parameter(schema):
        return ("reason",)  # The tool is not asked for a reason, so any `reason` that it is given is its own.
    properties: Container[str] = schema.get("properties") or ()
    return properties


def add_to_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the schema that asks for a reason, if it can do so and keep its meaning.

    The parameter is required, because a strict schema requires every property. It comes first, so that the model writes
    the reason before the arguments and does not fit it to them.
    """
    if not _can_add_parameter(schema):
        return dict(schema)
    key = parameter_name(own_parameters(schema))
    return {
        "type": "object",
        **schema,
        "properties": {key: dict(_PARAMETER), **(schema.get("properties") or {})},
        "required": [key, *(schema.get("required") or ())],
    }


def add_to_example(example: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """A provider refuses an example of a call that does not fit the tool's schema. `schema` is the tool's own."""
    if not _can_add_parameter(schema):
        return dict(example)
    return {parameter_name(own_parameters(schema)): _EXAMPLE, **example}


def _can_add_parameter(schema: Mapping[str, Any]) -> bool:
    return not any(keyword in schema for keyword in _RESTRICTING_KEYWORDS) and not _refers_to_root(schema)


def _refers_to_root(part: object) -> bool:
    if isinstance(part, Mapping):
        return part.get("$ref") == "#" or any(map(_refers_to_root, part.values()))
    return isinstance(part, list) and any(map(_refers_to_root, part))
