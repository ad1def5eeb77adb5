"""The runner: loads one entry point, and plays rollouts of it until the engine has no more."""

import asyncio
import importlib
import inspect
import sys
import traceback
from contextvars import copy_context
from pathlib import Path
from types import ModuleType
from typing import Any

from untaken._replay import REPLAYING, Stop
from untaken._replay.client import RolloutTurn, replay_client
from untaken._replay.entry_point import EntryPoint, FunctionEntryPoint, InvalidEntryPoint
from untaken._replay.exceptions import encode_error

_USAGE = """usage: untaken replay FIXTURE -- python -m untaken MODULE:NAME

NAME is a workflow, a function that starts one, or an instrumented agent. MODULE may be a path, such as src/app.py."""

_ADAPTER_BY_FRAMEWORK_PACKAGE = {"langgraph": "langgraph", "agents": "openai_agents", "pydantic_ai": "pydantic_ai"}


def main(arguments: list[str]) -> str | None:
    """Returns an error message for `sys.exit`, or `None` on success."""
    if not REPLAYING or len(arguments) != 1 or ":" not in arguments[0]:
        return _USAGE
    specifier = arguments[0]
    replay_client.is_runner = True
    try:
        entry_point = _load_entry_point(specifier)
    except InvalidEntryPoint as problem:
        return f"untaken: {specifier} {problem}"
    except Stop as stop:
        return f"untaken: {specifier} was stopped while it was imported: {stop}"
    _play_all_turns(entry_point)
    return None


def _play_all_turns(entry_point: EntryPoint) -> None:
    # All rollouts share one event loop, because the app's clients keep connections that belong to it.
    loop = asyncio.new_event_loop()
    while True:
        turn = replay_client.begin_turn()
        if turn is None:
            return
        asyncio.set_event_loop(loop)
        error = copy_context().run(_play_turn, entry_point, turn, loop)
        try:
            replay_client.end_turn(turn, None if error is None else encode_error(error, {}))
        except Stop:
            return


def _play_turn(entry_point: EntryPoint, turn: RolloutTurn, loop: asyncio.AbstractEventLoop) -> BaseException | None:
    """Returns the exception that the entry point raised, if any."""
    try:
        result = entry_point(turn)
        if inspect.isgenerator(result):
            for _ in result:
                pass
        elif inspect.isawaitable(result) or inspect.isasyncgen(result):
            loop.run_until_complete(_run_to_end(result))
    except BaseException as error:
        if turn.stop_reason is None:
            traceback.print_exc()
        return error
    return None


async def _run_to_end(result: Any) -> None:
    if inspect.isasyncgen(result):
        async for _ in result:
            pass
    else:
        await result


def _load_entry_point(specifier: str) -> EntryPoint:
    module_name_or_path, _, dotted_name = specifier.rpartition(":")
    module = _import_module(module_name_or_path)
    target: Any = module
    try:
        for attribute in dotted_name.split("."):
            target = getattr(target, attribute)
    except AttributeError as error:
        raise InvalidEntryPoint(f"is not there: {error}") from None

    adapter = _adapter_for(target)
    if adapter is not None:
        adapter_module = importlib.import_module(f"untaken.adapters.{adapter}._entry_point")
        entry_point: EntryPoint = adapter_module.make_entry_point(target, module)
        return entry_point
    if not callable(target):
        raise InvalidEntryPoint(f"is a {type(target).__name__}, and neither a function nor an instrumented agent")
    return FunctionEntryPoint(target)


def _import_module(name_or_path: str) -> ModuleType:
    if not name_or_path.endswith(".py"):
        return importlib.import_module(name_or_path)
    path = Path(name_or_path).resolve()
    if not path.is_file():
        raise InvalidEntryPoint("names a file that does not exist")
    # The file is imported by its name, so that a spawned child process can import it too.
    sys.path.insert(0, str(path.parent))
    return importlib.import_module(path.stem)


def _adapter_for(target: object) -> str | None:
    """The name of the adapter for the framework that the target's class comes from, if there is one."""
    for base_class in type(target).__mro__:
        package = base_class.__module__.partition(".")[0]
        if package in _ADAPTER_BY_FRAMEWORK_PACKAGE:
            return _ADAPTER_BY_FRAMEWORK_PACKAGE[package]
    return None
