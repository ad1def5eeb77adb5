"""A function's arguments by name, and back again."""

import inspect
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any


class Parameters:
    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            self._signature = inspect.signature(function)
        except ValueError:  # Some built-ins have none.
            self._signature = inspect.signature(lambda *args, **kwargs: None)
        parameters = self._signature.parameters
        first = next(iter(parameters), None)
        self._receiver = first if first in ("self", "cls") else None
        self._rest = next((name for name, each in parameters.items() if each.kind is Parameter.VAR_KEYWORD), None)

    def named(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments with their defaults, which a check must see too, and without `self`."""
        try:
            bound = self._signature.bind_partial(*args, **kwargs)
        except TypeError:
            # A decorator underneath may take other arguments than it shows. If the call is wrong, it will say so.
            return {"args": args, **kwargs} if args else dict(kwargs)
        bound.apply_defaults()
        named = bound.arguments
        if self._receiver:
            named.pop(self._receiver, None)
        if self._rest:
            named.update(named.pop(self._rest))
        return named

    def call(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any], named: Mapping[str, Any]
    ) -> Any:
        """Calls the function on the same receiver, with `named` for its other arguments."""
        positional, keywords = [], dict(named)
        if self._receiver:
            keywords[self._receiver] = args[0] if args else kwargs[self._receiver]
        has_more = any(
            each.kind is Parameter.VAR_POSITIONAL and keywords.get(name)
            for name, each in self._signature.parameters.items()
        )
        for name, each in self._signature.parameters.items():
            if each.kind is Parameter.VAR_POSITIONAL:
                positional += keywords.pop(name, ())
            elif name in keywords and (
                each.kind is Parameter.POSITIONAL_ONLY
                or (each.kind is Parameter.POSITIONAL_OR_KEYWORD and (has_more or name == self._receiver))
            ):
                positional.append(keywords.pop(name))
        return function(*positional, **keywords)
