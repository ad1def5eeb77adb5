"""Checks a request against the types of its provider's own client.

Pydantic would skip most of such a type: it checks an `Iterable` only when it is consumed, and ignores unknown keys.
"""

import collections.abc
import types
import typing
from typing import Any

import typing_extensions
from anthropic.types import message_create_params
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params

REQUEST_TYPES = {
    "chat": completion_create_params.CompletionCreateParamsNonStreaming,
    "responses": response_create_params.ResponseCreateParamsNonStreaming,
    "anthropic": message_create_params.MessageCreateParamsNonStreaming,
}

_WRAPPERS = (typing_extensions.Required, typing_extensions.NotRequired, typing_extensions.Annotated)
_LISTS = (list, collections.abc.Iterable, collections.abc.Sequence)


def faults(value: Any, expected: Any, path: str = "request") -> list[str]:
    """What is wrong with `value`. A type that is not understood here accepts nothing."""
    origin = typing_extensions.get_origin(expected)
    arguments = typing_extensions.get_args(expected)
    if isinstance(expected, typing_extensions.TypeAliasType):
        return faults(value, expected.__value__, path)
    if origin in _WRAPPERS:
        return faults(value, arguments[0], path)
    if origin in (typing.Union, types.UnionType):
        return min((faults(value, member, path) for member in arguments), key=len)
    if typing_extensions.is_typeddict(expected) and isinstance(value, dict):
        return _faults_of_fields(value, expected, path)
    if origin is dict and isinstance(value, dict):
        return [fault for key, field in value.items() for fault in faults(field, arguments[1], f"{path}.{key}")]
    if (origin in _LISTS or getattr(origin, "__name__", "") == "SequenceNotStr") and isinstance(value, list):
        return [fault for index, item in enumerate(value) for fault in faults(item, arguments[0], f"{path}[{index}]")]
    return [] if _is_scalar(value, expected) else [f"{path} is not {expected}"]


def _is_scalar(value: Any, expected: Any) -> bool:
    if typing_extensions.get_origin(expected) in (typing.Literal, typing_extensions.Literal):
        return any(value == choice and type(value) is type(choice) for choice in typing_extensions.get_args(expected))
    return expected is object or type(value) is expected or (expected is float and type(value) is int)


def _faults_of_fields(value: dict[str, Any], expected: Any, path: str) -> list[str]:
    fields = typing_extensions.get_type_hints(expected, include_extras=True)
    found = [f"{path}.{key} is unknown" for key in value if key not in fields]
    for key, field in fields.items():
        if key in value:
            found += faults(value[key], field, f"{path}.{key}")
        elif typing_extensions.get_origin(field) is typing_extensions.Required:
            found.append(f"{path}.{key} is missing")
    return found
