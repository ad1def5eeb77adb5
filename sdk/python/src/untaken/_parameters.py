"""Converts a function's arguments to a mapping by name, and calls the function with such a mapping."""

import inspect
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any


class FunctionParameters:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        try:
            self._signature = inspect.signature(function)
        except ValueError:  # Some built-in functions have no signature.
            self._signature = inspect.signature(lambda *args, **kwargs: None)

        first_name = next(iter(self._signature.parameters), None)
        self._receiver_name = first_name if first_name in ("self", "cls") else None
        self._var_positional_name = self._name_of_kind(Parameter.VAR_POSITIONAL)
        self._var_keyword_name = self._name_of_kind(Parameter.VAR_KEYWORD)

    def arguments_by_name(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments without `self` or `cls`. Defaults are filled in, because a check must see them too."""
        try:
            bound = self._signature.bind_partial(*args, **kwargs)
        except TypeError:
            # An inner decorator may accept other arguments than its signature shows. If the call really is wrong, the
            # function raises the error itself.
            return {"args": args, **kwargs} if args else dict(kwargs)
        bound.apply_defaults()
        arguments = bound.arguments
        if self._receiver_name:
            arguments.pop(self._receiver_name, None)
        if self._var_keyword_name:
            extra_keywords = arguments.pop(self._var_keyword_name)
            arguments.update(extra_keywords)
        return arguments

    def call_by_name(
        self, arguments: Mapping[str, Any], original_args: tuple[Any, ...], original_kwargs: Mapping[str, Any]
    ) -> Any:
        """Calls the function with `arguments`. Only `self` or `cls` is taken from the original call."""
        keywords = dict(arguments)
        if self._receiver_name:
            keywords[self._receiver_name] = original_args[0] if original_args else original_kwargs[self._receiver_name]

        # If `*args` has any values, the parameters before it must be passed by position too.
        has_extra_positionals = bool(self._var_positional_name and keywords.get(self._var_positional_name))
        positionals = []
        for name, parameter in self._signature.parameters.items():
            if name not in keywords:
                continue
            if parameter.kind is Parameter.VAR_POSITIONAL:
                positionals.extend(keywords.pop(name))
            elif self._is_passed_by_position(parameter, has_extra_positionals=has_extra_positionals):
                positionals.append(keywords.pop(name))
        return self._function(*positionals, **keywords)

    def _is_passed_by_position(self, parameter: Parameter, *, has_extra_positionals: bool) -> bool:
        if parameter.kind is Parameter.POSITIONAL_OR_KEYWORD:
            return has_extra_positionals or parameter.name == self._receiver_name
        return parameter.kind is Parameter.POSITIONAL_ONLY

    def _name_of_kind(self, kind: object) -> str | None:
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is kind:
                return name
        return None
