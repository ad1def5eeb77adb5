"""Wraps a framework's own functions. A wrapper acts only during a run that an adapter opened.

A model or a tool is usually out of reach: a graph's node closes over it, or it is created for each request. Wrapping
the one function that all calls pass through misses none of them, and leaves the app's objects unchanged.
"""

import functools
import inspect
import threading
from collections.abc import Callable
from inspect import Parameter
from typing import Any, TypeVar

from untaken._replay import REPLAYING

T = TypeVar("T")

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)

_lock = threading.Lock()
_installed: set[tuple[object, str, object]] = set()


class IncompatibleFramework(Exception):
    """A part of a framework is not as its adapter expects."""


def true_if_replaying() -> bool | None:
    """A `get_state` for `intercept` that turns the wrapper on throughout a replay, even outside a run."""
    return True if REPLAYING else None


def require_attributes(owner: object, *names: str) -> None:
    """Raises `IncompatibleFramework` unless a module or a class has these attributes or fields."""
    for name in names:
        if not hasattr(owner, name) and name not in getattr(owner, "__dataclass_fields__", ()):
            raise IncompatibleFramework(f"{_name_of(owner)} has no {name}")


def intercept(
    owner: object, name: str, get_state: Callable[[], T | None], wrapper_function: Callable[..., Any]
) -> None:
    """Wraps `owner.name`. While `get_state()` is not `None`, a call becomes `wrapper_function(state, original, ...)`.

    The wrapper must name the parameters that it reads as the original does, and pass on any others. If the original
    does not have those parameters, this raises `IncompatibleFramework`.
    """
    with _lock:
        if (owner, name, get_state) in _installed:
            return
        require_attributes(owner, name)
        original = getattr(owner, name)
        missing = _missing_parameter(original, wrapper_function)
        if missing:
            raise IncompatibleFramework(f"{_name_of(owner)}.{name} does not take `{missing}` as expected")

        def call(*args: Any, **kwargs: Any) -> Any:
            state = get_state()
            if state is None:
                return original(*args, **kwargs)
            return wrapper_function(state, original, *args, **kwargs)

        async def acall(*args: Any, **kwargs: Any) -> Any:
            return await call(*args, **kwargs)

        # Frameworks and other instrumentation ask whether a function is async, so the wrapper must match.
        wrapper = acall if inspect.iscoroutinefunction(original) else call
        setattr(owner, name, functools.wraps(original)(wrapper))
        _installed.add((owner, name, get_state))


def _missing_parameter(original: Callable[..., Any], wrapper_function: Callable[..., Any]) -> str | None:
    """The first parameter that the wrapper reads and the original lacks, or has in another place."""
    original_parameters = inspect.signature(original).parameters
    if any(parameter.kind is Parameter.VAR_POSITIONAL for parameter in original_parameters.values()):
        return None  # Other instrumentation has hidden its signature.
    positional_names = [parameter.name for parameter in original_parameters.values() if parameter.kind in _POSITIONAL]
    _state, _original, *wrapper_parameters = inspect.signature(wrapper_function).parameters.values()
    for position, parameter in enumerate(wrapper_parameters):
        if parameter.kind in _VARIADIC:
            continue
        if parameter.kind is Parameter.KEYWORD_ONLY:
            fits = parameter.name in original_parameters and parameter.name not in positional_names
        else:
            fits = position < len(positional_names) and positional_names[position] in (parameter.name, "self")
        if not fits:
            return parameter.name
    return None


def _name_of(owner: object) -> str:
    return getattr(owner, "__name__", type(owner).__name__)
