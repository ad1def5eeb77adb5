"""The parameter in which a model says why it makes a call."""

from collections.abc import Container, Mapping
from typing import Any

_PARAMETER = {
    "type": "string",
    "description": "One short sentence on why this call is the right next step, naming the fact that decided it.",
}


def key_among(parameters: Container[str]) -> str:
    """The parameter's name for a tool that has these of its own."""
    return "untaken_reason" if "reason" in parameters else "reason"


def key_for(schema: Mapping[str, Any]) -> str:
    return key_among(schema.get("properties") or ())


def added_to(schema: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the schema that asks for a reason.

    It is required, as a strict schema needs of every property, and first, so that it is written before the arguments
    rather than to fit them.
    """
    key = key_for(schema)
    return {
        "type": "object",
        **schema,
        "properties": {key: dict(_PARAMETER), **(schema.get("properties") or {})},
        "required": [key, *(schema.get("required") or ())],
    }
