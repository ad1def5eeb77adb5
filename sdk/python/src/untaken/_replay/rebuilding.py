"""Gives recorded JSON the types that the app's code declares. What does not fit its type is left as JSON."""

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

_COLLECTIONS = (list, tuple, set, frozenset, collections.deque)


class Fields(dict[str, Any]):
    """An object of a type that nothing declares. The app may have known its fields as keys or as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"the recorded value has no {name!r}; declare its type to replay it as that") from None


def rebuilt(value: Any, hint: Any) -> Any:
    if hint is UNDECLARED:
        return _loose(value)
    try:
        return _as(hint, value)
    except Exception:
        return _loose(value)


def hints_of(owner: Any) -> Mapping[str, Any]:
    """The annotations of a function or a class, without those that name something out of reach."""
    while isinstance(owner, functools.partial):
        owner = owner.func
    owner = inspect.unwrap(owner)
    if not (inspect.isroutine(owner) or inspect.isclass(owner)):
        owner = type(owner).__call__
    with suppress(Exception):
        return typing.get_type_hints(owner)
    hints: dict[str, Any] = {}
    for name, annotation in getattr(owner, "__annotations__", {}).items():
        alone = types.SimpleNamespace(__annotations__={name: annotation})
        with suppress(Exception):
            hints |= typing.get_type_hints(alone, vars(inspect.getmodule(owner)))
    return hints


def result_type(function: Callable[..., Any] | None) -> Any:
    if function is None or inspect.isclass(function):
        return function or UNDECLARED
    hint = hints_of(function).get("return", UNDECLARED)
    is_awaited = get_origin(hint) in (collections.abc.Awaitable, collections.abc.Coroutine)
    return get_args(hint)[-1] if is_awaited else hint


def _loose(value: Any) -> Any:
    if isinstance(value, dict):
        return Fields((key, _loose(item)) for key, item in value.items())
    return [_loose(item) for item in value] if isinstance(value, list) else value


def _as(hint: Any, value: Any) -> Any:
    """Raises if the value does not fit, which is how a union finds its member."""
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if alias := getattr(hint, "__supertype__", None) or getattr(hint, "__value__", None):
        return _as(alias, value)
    if kind in (typing.Union, types.UnionType):
        return _member(arguments, value)
    if kind is Literal:
        return next(it for it in arguments if getattr(it, "value", it) == value)
    if kind is Any or kind is object or not isinstance(kind, type):
        return value
    if hasattr(kind, "model_validate"):
        return _model(kind, value)
    if dataclasses.is_dataclass(kind):
        return _dataclass(kind, value)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return kind(**_fields(kind, value))
    if issubclass(kind, Mapping):
        return _mapping(kind, arguments, value)
    if isinstance(value, list):
        return _collection(kind, arguments, value)
    return _scalar(kind, value)


def _member(members: tuple[Any, ...], value: Any) -> Any:
    if type(value) in members and not isinstance(value, (dict, list)):
        return value
    for member in members:
        with suppress(Exception):
            return _as(member, value)
    raise TypeError


def _fields(kind: type, value: Mapping[str, Any]) -> dict[str, Any]:
    hints = hints_of(kind)
    return {name: rebuilt(item, hints.get(name, UNDECLARED)) for name, item in value.items()}


def _model(kind: Any, value: Any) -> Any:
    if not value.keys() <= kind.model_fields.keys() and kind.model_config.get("extra") != "allow":
        raise TypeError
    fields = kind.model_fields
    known = {name: rebuilt(item, fields[name].annotation) for name, item in value.items() if name in fields}
    if any(field.is_required() and name not in known for name, field in fields.items()):
        raise TypeError
    for name in known:
        if get_origin(fields[name].annotation) is Literal:
            _as(fields[name].annotation, value[name])  # A tag tells the members of a union apart.
    # The fields were recorded after validation, and a validator that ran twice could change them.
    return kind.model_construct(**{**value, **known})


def _dataclass(kind: Any, value: Any) -> Any:
    fields = _fields(kind, value)
    if fields.keys() != {field.name for field in dataclasses.fields(kind)}:
        return kind(**fields)
    made = object.__new__(kind)  # As for a model, `__post_init__` has had its say.
    for name, item in fields.items():
        object.__setattr__(made, name, item)
    return made


def _mapping(kind: type, arguments: tuple[Any, ...], value: Mapping[str, Any]) -> Any:
    if hasattr(kind, "__required_keys__"):
        return _fields(kind, value)
    keys, items = arguments if len(arguments) == 2 else (Any, Any)
    return {_key(keys, key): rebuilt(item, items) for key, item in value.items()}


def _key(hint: Any, key: str) -> Any:
    is_numeric = isinstance(hint, type) and issubclass(hint, (int, float))
    return rebuilt(float(key) if hint is float else int(key), hint) if is_numeric else rebuilt(key, hint)


def _collection(kind: type, arguments: tuple[Any, ...], value: list[Any]) -> Any:
    if kind is tuple and arguments and arguments[-1] is not ...:
        return tuple(rebuilt(item, hint) for item, hint in zip(value, arguments, strict=True))
    concrete: Any = next(it for it in _COLLECTIONS if issubclass(it, kind))
    return concrete(rebuilt(item, arguments[0] if arguments else Any) for item in value)


def _scalar(kind: type, value: Any) -> Any:
    if issubclass(kind, (Enum, UUID, PurePath)):
        return kind(value)
    if issubclass(kind, Decimal):
        return kind(str(value))
    if issubclass(kind, (date, time)):
        return kind.fromisoformat(value.replace("Z", "+00:00"))
    if issubclass(kind, timedelta):
        return kind(seconds=value)
    if isinstance(value, kind) or (kind is float and type(value) is int):
        return value
    raise TypeError
