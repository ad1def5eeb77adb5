"""Converts between exceptions and the protocol's errors, which have a `type`, a `class` and a `message`."""

import ast
import builtins
from collections.abc import Iterator
from contextlib import suppress

from untaken._error_class import DeclaredErrors, classify_error
from untaken._errors import Denied, denied_from_message
from untaken._serialization import Json, error_message, to_line
from untaken._sync_async import unwrap_error

_BUILTIN_TYPE_BY_CLASS: dict[str, type[Exception]] = {
    "transient": TimeoutError,
    "authorization": PermissionError,
    "validation": ValueError,
}


def encode_error(error: BaseException, declared: DeclaredErrors) -> Json:
    error = unwrap_error(error)
    message = to_line(error_message(error)).text
    return {"type": type(error).__qualname__, "class": classify_error(error, declared), "message": message}


def decode_error(error: Json, declared: DeclaredErrors, tool_module: str | None = None) -> BaseException:
    """Builds an exception with the recorded message, and of the recorded type if possible. It has no other data."""
    type_name = error.get("type")
    message = error["message"]
    if type_name == Denied.__name__:
        return denied_from_message(message)

    default_type = _type_for_class(error["class"], declared)
    if not type_name:
        return _instantiate(default_type, message)
    error_type = _find_type_by_name(type_name, declared, tool_module)
    if error_type is None:
        # The type's module is not imported, so a new type with the same name stands in for it.
        error_type = type(type_name, (default_type,), {})
    return _instantiate(error_type, message)


def _type_for_class(error_class: str, declared: DeclaredErrors) -> type[BaseException]:
    for error_type, declared_class in declared.items():
        if declared_class == error_class:
            return error_type
    return _BUILTIN_TYPE_BY_CLASS.get(error_class, RuntimeError)


def _find_type_by_name(name: str, declared: DeclaredErrors, tool_module: str | None) -> type[BaseException] | None:
    """Of several types with the name, prefers one that the tool declares, then one of its module, then a built-in."""

    def preference(error_type: type[BaseException]) -> tuple[bool, bool, bool]:
        return (
            error_type in declared,
            error_type.__module__ == tool_module,
            error_type is getattr(builtins, name, None),
        )

    matches = []
    for error_type in _type_and_subclasses(Exception):
        is_stand_in = error_type.__module__ == __name__
        if error_type.__qualname__ == name and not is_stand_in:
            matches.append(error_type)
    return max(matches, key=preference, default=None)


def _type_and_subclasses(error_type: type[BaseException]) -> Iterator[type[BaseException]]:
    yield error_type
    for subclass in error_type.__subclasses__():
        yield from _type_and_subclasses(subclass)


def _instantiate(error_type: type[BaseException], message: str) -> BaseException:
    """Makes an exception whose `str` is exactly the message."""
    with suppress(Exception):
        # The message of a `KeyError` is the `repr` of its key.
        argument = ast.literal_eval(message) if issubclass(error_type, KeyError) else message
        error = error_type(argument)
        if str(error) == message:
            return error
    try:
        return _make_stand_in(error_type, error_type, message)
    except TypeError:
        # The type cannot be subclassed, or only its own library can instantiate it.
        base = ValueError if issubclass(error_type, ValueError) else Exception
        return _make_stand_in(error_type, base, message)


def _make_stand_in(error_type: type[BaseException], base: type[BaseException], message: str) -> BaseException:
    """Makes an instance of a new subclass of `base` that is named like `error_type`, and needs only a message."""
    namespace = {
        "__init__": BaseException.__init__,
        "__str__": lambda _self: message,
        "__qualname__": error_type.__qualname__,
        "__module__": __name__,
    }
    stand_in_type = type(error_type.__name__, (base,), namespace)
    error: BaseException = stand_in_type(message)
    return error
