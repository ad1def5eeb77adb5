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
    """The names that the reason parameter must avoid, because they are the tool's own parameters."""
    if not _can_add_parameter(schema):
        return ("reason",)  # The tool is not asked for a reason, so any `reason` that it is given is its own.
    properties: Container[str] = schema.get("properties") or ()
    return properties


def add_to_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the schema that asks for a reason, if it can do so and keep its meaning.

    The parameter is required, because a strict schema requires every property. It comes first, so that the model writes
    the reason before it chooses the arguments, and not as a justification afterwards.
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
    """Adds a reason to an example call, which must fit the amended schema. `schema` is the tool's original one."""
    if not _can_add_parameter(schema):
        return dict(example)
    return {parameter_name(own_parameters(schema)): _EXAMPLE, **example}


def _can_add_parameter(schema: Mapping[str, Any]) -> bool:
    return not any(keyword in schema for keyword in _RESTRICTING_KEYWORDS) and not _refers_to_root(schema)


def _refers_to_root(part: object) -> bool:
    """True for a recursive schema, in which every nested object would have to give a reason too."""
    if isinstance(part, Mapping):
        return part.get("$ref") == "#" or any(_refers_to_root(child) for child in part.values())
    if isinstance(part, list):
        return any(_refers_to_root(item) for item in part)
    return False
