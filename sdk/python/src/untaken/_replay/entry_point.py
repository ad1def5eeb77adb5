"""The app's entry point, which the runner calls once for each turn of a rollout."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from untaken._parameters import FunctionParameters
from untaken._replay.client import RolloutTurn
from untaken._replay.deserialization import UNDECLARED, deserialize, type_hints

EntryPoint = Callable[[RolloutTurn], Any]
"""Plays one turn. It may return an awaitable or a generator, which the runner then runs to its end."""

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class InvalidEntryPoint(Exception):
    """The entry point cannot be replayed. The message completes a sentence that starts with the entry point's name."""


class FunctionEntryPoint:
    """Calls a function of the app with a turn's recorded input."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._parameters = inspect.signature(function).parameters
        self._type_hints = type_hints(function)

    def __call__(self, turn: RolloutTurn) -> Any:
        recorded_input = turn.user_texts[-1] if turn.has_only_user_text else turn.input
        arguments = {}
        for name, value in self._assign_to_parameters(recorded_input).items():
            arguments[name] = deserialize(value, self._argument_type(name))
        return FunctionParameters(self._function).call_by_name(arguments, original_args=(), original_kwargs={})

    def _assign_to_parameters(self, recorded_input: Any) -> dict[str, Any]:
        """Returns the arguments by name. An input that is not a mapping of them becomes the first argument."""
        named_parameters = [parameter for parameter in self._parameters.values() if parameter.kind not in _VARIADIC]
        required_names = [parameter.name for parameter in named_parameters if parameter.default is Parameter.empty]
        if isinstance(recorded_input, dict) and self._fits_by_name(recorded_input, required_names):
            return recorded_input

        if len(required_names) > 1:
            raise TypeError(f"it takes {', '.join(required_names)}, and the recorded input does not have them all")
        if required_names:
            return {required_names[0]: recorded_input}
        if named_parameters and recorded_input is not None:
            return {named_parameters[0].name: recorded_input}
        return {}

    def _fits_by_name(self, recorded_input: dict[str, Any], required_names: list[str]) -> bool:
        if any(name not in recorded_input for name in required_names):
            return False
        takes_any_keyword = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in self._parameters.values())
        return takes_any_keyword or all(name in self._parameters for name in recorded_input)

    def _argument_type(self, name: str) -> Any:
        if name not in self._parameters or name not in self._type_hints:
            return UNDECLARED
        annotation = self._type_hints[name]
        if self._parameters[name].kind is Parameter.VAR_POSITIONAL:
            return list[annotation]  # type: ignore[valid-type]
        return annotation
