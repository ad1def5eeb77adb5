"""An exception as the protocol's error, and back again."""

import ast
import builtins
from collections.abc import Iterator, Mapping
from contextlib import suppress

from untaken._calling import original
from untaken._error_class import classify
from untaken._errors import Denied
from untaken._replay.connection import Json
from untaken._step import message_of
from untaken._values import to_line
from untaken._vocabulary import ErrorClass

Declared = Mapping[type[BaseException], ErrorClass]

_BY_CLASS: dict[str, type[Exception]] = {
    "transient": TimeoutError,
    "authorization": PermissionError,
    "validation": ValueError,
}


def described(error: BaseException, declared: Declared) -> Json:
    error = original(error)
    message = to_line(message_of(error))[0]
    return {"type": type(error).__qualname__, "class": classify(error, declared), "message": message}


def raised(fault: Json, declared: Declared, module: str | None = None) -> BaseException:
    """An error of the recorded type, or else of one that the tool declares for its class. Only its message is kept."""
    name, message = fault.get("type"), fault["message"]
    if name == Denied.__name__:
        tool, _, reason = message.partition(" was not run: ")
        return Denied(tool, reason)
    usual = next((kind for kind, it in declared.items() if it == fault["class"]), None)
    usual = usual or _BY_CLASS.get(fault["class"], RuntimeError)
    kind = (_named(name, declared, module) if name else usual) or type(name or "", (usual,), {})
    with suppress(Exception):
        error: BaseException = kind(ast.literal_eval(message) if issubclass(kind, KeyError) else message)
        if str(error) == message:
            return error
    try:
        return _bare(kind, kind, message)
    except TypeError:  # It is final, or can be made only by its own library.
        return _bare(kind, ValueError if issubclass(kind, ValueError) else Exception, message)


def _bare(kind: type[BaseException], base: type[BaseException], message: str) -> BaseException:
    """For a type whose constructor wants more than a message."""
    body = {"__init__": BaseException.__init__, "__str__": lambda _: message, "__qualname__": kind.__qualname__}
    error: BaseException = type(kind.__name__, (base,), {**body, "__module__": __name__})(message)
    return error


def _named(name: str, declared: Declared, module: str | None) -> type[BaseException] | None:
    """Of several types with one name, the tool's own comes first."""
    found = [it for it in _descendants(Exception) if it.__qualname__ == name and it.__module__ != __name__]
    return min(
        found,
        key=lambda it: (it not in declared, it.__module__ != module, it is not getattr(builtins, name, None)),
        default=None,
    )


def _descendants(kind: type[BaseException]) -> Iterator[type[BaseException]]:
    yield kind
    for child in kind.__subclasses__():
        yield from _descendants(child)
