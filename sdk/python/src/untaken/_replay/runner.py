"""Serves rollouts of one entry point until the engine has no more."""

import asyncio
import importlib
import inspect
import sys
import traceback
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from functools import partial, reduce
from inspect import Parameter
from pathlib import Path
from typing import Any

from untaken._parameters import Parameters
from untaken._replay import REPLAYING, Stop, faults
from untaken._replay.engine import Start, engine
from untaken._replay.rebuilding import UNDECLARED, hints_of, rebuilt

Entry = Callable[[Start], Any]

_USAGE = """usage: untaken replay FIXTURE -- python -m untaken MODULE:NAME

NAME is a workflow, a function that starts one, or an instrumented agent. MODULE may be a path, such as src/app.py."""
_ADAPTERS = {"langgraph": "langgraph", "agents": "openai_agents", "pydantic_ai": "pydantic_ai"}
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Unusable(Exception):
    """The entry point cannot be replayed."""


def main(arguments: list[str]) -> str | None:
    """Gives what went wrong, if anything did."""
    if not REPLAYING or len(arguments) != 1 or ":" not in arguments[0]:
        return _USAGE
    engine.is_runner = True
    try:
        entry = _load(arguments[0])
    except Unusable as problem:
        return f"untaken: {arguments[0]} {problem}"
    except Stop as stop:
        return f"untaken: {arguments[0]} was stopped while it was imported: {stop}"
    # One loop for all rollouts, since the app's clients keep connections that belong to it.
    loop = asyncio.new_event_loop()
    while start := engine.begin():
        asyncio.set_event_loop(loop)
        error = copy_context().run(_play, entry, start, loop)
        try:
            engine.end(start, None if error is None else faults.described(error, {}))
        except Stop:
            break
    return None


def _play(entry: Entry, start: Start, loop: asyncio.AbstractEventLoop) -> BaseException | None:
    try:
        result = entry(start)
        if inspect.isgenerator(result):
            deque(result, maxlen=0)
        elif inspect.isawaitable(result) or inspect.isasyncgen(result):
            loop.run_until_complete(_finished(result))
    except BaseException as error:
        if start.stopped is None:
            traceback.print_exc()
        return error
    return None


async def _finished(result: Any) -> None:
    if inspect.isasyncgen(result):
        async for _ in result:
            pass
    else:
        await result


def _load(spec: str) -> Entry:
    place, _, name = spec.rpartition(":")
    if place.endswith(".py"):
        path = Path(place).resolve()
        if not path.is_file():
            raise Unusable("names a file that does not exist")
        # Imported by name, so that a spawned child can import it too.
        sys.path.insert(0, str(path.parent))
        place = path.stem
    module = importlib.import_module(place)
    try:
        target: Any = reduce(getattr, name.split("."), module)
    except AttributeError as error:
        raise Unusable(f"is not there: {error}") from None
    for kind in type(target).__mro__:
        if adapter := _ADAPTERS.get(kind.__module__.partition(".")[0]):
            entry: Entry = importlib.import_module(f"untaken.adapters.{adapter}._entry").entry(target, module)
            return entry
    if not callable(target):
        raise Unusable(f"is a {type(target).__name__}, and neither a function nor an instrumented agent")
    return partial(_call, target, inspect.signature(target), hints_of(target))


def _call(function: Callable[..., Any], signature: inspect.Signature, hints: Any, start: Start) -> Any:
    """By name, as a decorator records the input. An input of any other form is the first argument."""
    given = start.said[-1] if start.input is None and start.said else start.input
    parameters = signature.parameters
    required = [name for name, it in parameters.items() if it.default is it.empty and it.kind not in _VARIADIC]
    takes_any = any(it.kind is Parameter.VAR_KEYWORD for it in parameters.values())
    if isinstance(given, dict) and given.keys() >= set(required) and (takes_any or given.keys() <= parameters.keys()):
        named = given
    elif len(required) > 1:
        raise TypeError(f"it takes {', '.join(required)}, and the recorded input does not have them all")
    else:
        first = required or [name for name, it in parameters.items() if it.kind not in _VARIADIC and given is not None]
        named = dict.fromkeys(first[:1], given)
    arguments = {name: rebuilt(value, _hint(parameters.get(name), hints)) for name, value in named.items()}
    return Parameters(function).call(function, (), {}, arguments)


def _hint(parameter: Parameter | None, hints: Any) -> Any:
    if parameter is None or parameter.name not in hints:
        return UNDECLARED
    hint = hints[parameter.name]
    return list[hint] if parameter.kind is Parameter.VAR_POSITIONAL else hint  # type: ignore[valid-type]
