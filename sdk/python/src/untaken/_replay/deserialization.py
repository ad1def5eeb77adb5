"""Converts recorded JSON to the types that the app's code declares. A value that does not fit its type stays JSON."""

import collections
import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, Literal, get_args, get_origin
from uuid import UUID

UNDECLARED: Any = inspect.Signature.empty
"""The type of a value that has no annotation."""

_CONCRETE_COLLECTIONS = (list, tuple, set, frozenset, collections.deque)


class RecordedObject(dict[str, Any]):
    """A recorded object with no declared type. The app may read its fields as keys or as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"the recorded value has no {name!r}; declare its type to replay it as that") from None


def deserialize(value: Any, annotation: Any) -> Any:
    """Converts a JSON value to the annotated type. It never raises."""
    if annotation is UNDECLARED:
        return _untyped(value)
    try:
        return _convert(value, annotation)
    except Exception:
        return _untyped(value)


def type_hints(function_or_class: Any) -> Mapping[str, Any]:
    """The annotations of a callable or a class, without those that cannot be resolved."""
    owner = function_or_class
    while isinstance(owner, functools.partial):
        owner = owner.func
    owner = inspect.unwrap(owner)
    if not inspect.isroutine(owner) and not inspect.isclass(owner):
        owner = type(owner).__call__
    with suppress(Exception):
        return typing.get_type_hints(owner)

    # One annotation that cannot be resolved fails them all, so each is resolved on its own.
    hints: dict[str, Any] = {}
    for name, annotation in getattr(owner, "__annotations__", {}).items():
        single_annotation = types.SimpleNamespace(__annotations__={name: annotation})
        with suppress(Exception):
            hints |= typing.get_type_hints(single_annotation, vars(inspect.getmodule(owner)))
    return hints


def return_type(function: Callable[..., Any] | None) -> Any:
    """The type of what the function returns, after any `await`."""
    if function is None:
        return UNDECLARED
    if inspect.isclass(function):
        return function
    annotation = type_hints(function).get("return", UNDECLARED)
    if get_origin(annotation) in (collections.abc.Awaitable, collections.abc.Coroutine):
        return get_args(annotation)[-1]
    return annotation


def _untyped(value: Any) -> Any:
    if isinstance(value, dict):
        return RecordedObject((key, _untyped(item)) for key, item in value.items())
    if isinstance(value, list):
        return [_untyped(item) for item in value]
    return value


def _convert(value: Any, annotation: Any) -> Any:
    """Like `deserialize`, but raises if the value does not fit. `_convert_union` uses that to find the right type."""
    # The first attribute is that of a `NewType`, and the second that of a `type` alias.
    aliased_type = getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None)
    if aliased_type:
        return _convert(value, aliased_type)

    target = get_origin(annotation) or annotation
    type_arguments = get_args(annotation)
    if target in (typing.Union, types.UnionType):
        return _convert_union(value, type_arguments)
    if target is Literal:
        return _convert_literal(value, type_arguments)
    if target is Any or target is object or not isinstance(target, type):
        return value
    if hasattr(target, "model_validate"):
        return _convert_pydantic_model(value, target)
    if dataclasses.is_dataclass(target):
        return _convert_dataclass(value, target)
    if issubclass(target, tuple) and hasattr(target, "_fields"):
        return target(**_convert_fields(value, target))
    if issubclass(target, Mapping):
        return _convert_mapping(value, target, type_arguments)
    if isinstance(value, list):
        return _convert_collection(value, target, type_arguments)
    return _convert_scalar(value, target)


def _convert_union(value: Any, member_types: tuple[Any, ...]) -> Any:
    if type(value) in member_types and not isinstance(value, (dict, list)):
        return value
    for member_type in member_types:
        with suppress(Exception):
            return _convert(value, member_type)
    raise TypeError


def _convert_literal(value: Any, literals: tuple[Any, ...]) -> Any:
    for literal in literals:
        # An enum member was recorded as its value.
        if getattr(literal, "value", literal) == value:
            return literal
    raise TypeError


def _convert_fields(value: Mapping[str, Any], target: type) -> dict[str, Any]:
    hints = type_hints(target)
    return {name: deserialize(item, hints.get(name, UNDECLARED)) for name, item in value.items()}


def _convert_pydantic_model(value: Any, model: Any) -> Any:
    model_fields = model.model_fields
    has_extra_keys = bool(value.keys() - model_fields.keys())
    if has_extra_keys and model.model_config.get("extra") != "allow":
        raise TypeError
    if any(field.is_required() and name not in value for name, field in model_fields.items()):
        raise TypeError

    converted = dict(value)
    for name, item in value.items():
        if name not in model_fields:
            continue
        annotation = model_fields[name].annotation
        if get_origin(annotation) is Literal:
            # A literal field is a tag that tells the members of a union apart, so a mismatch must raise.
            converted[name] = _convert(item, annotation)
        else:
            converted[name] = deserialize(item, annotation)
    # Validation is skipped. The fields were recorded after it, and a validator that ran twice could change them.
    return model.model_construct(**converted)


def _convert_dataclass(value: Any, target: Any) -> Any:
    fields = _convert_fields(value, target)
    if fields.keys() != {field.name for field in dataclasses.fields(target)}:
        return target(**fields)
    # The constructor is skipped. The fields were recorded after `__post_init__`, which must not run on them again.
    instance = object.__new__(target)
    for name, item in fields.items():
        object.__setattr__(instance, name, item)
    return instance


def _convert_mapping(value: Mapping[str, Any], target: type, type_arguments: tuple[Any, ...]) -> Any:
    is_typed_dict = hasattr(target, "__required_keys__")
    if is_typed_dict:
        return _convert_fields(value, target)
    if len(type_arguments) != 2:
        type_arguments = (Any, Any)
    key_type, item_type = type_arguments
    return {_convert_key(key, key_type): deserialize(item, item_type) for key, item in value.items()}


def _convert_key(key: str, key_type: Any) -> Any:
    """JSON keys are always text, so a numeric key must be parsed first."""
    if key_type is float:
        return deserialize(float(key), key_type)
    if isinstance(key_type, type) and issubclass(key_type, (int, float)):
        return deserialize(int(key), key_type)
    return deserialize(key, key_type)


def _convert_collection(value: list[Any], target: type, type_arguments: tuple[Any, ...]) -> Any:
    is_fixed_length_tuple = target is tuple and type_arguments and type_arguments[-1] is not ...
    if is_fixed_length_tuple:
        return tuple(deserialize(item, item_type) for item, item_type in zip(value, type_arguments, strict=True))

    item_type = type_arguments[0] if type_arguments else Any
    # The target may be abstract, such as `Sequence`.
    for collection_type in _CONCRETE_COLLECTIONS:
        if issubclass(collection_type, target):
            return collection_type(deserialize(item, item_type) for item in value)
    raise TypeError


def _convert_scalar(value: Any, target: type) -> Any:
    if issubclass(target, (Enum, UUID, PurePath)):
        return target(value)
    if issubclass(target, Decimal):
        return target(str(value))
    if issubclass(target, (date, time)):
        return target.fromisoformat(value.replace("Z", "+00:00"))
    if issubclass(target, timedelta):
        return target(seconds=value)
    if isinstance(value, target) or (target is float and type(value) is int):
        return value
    raise TypeError
