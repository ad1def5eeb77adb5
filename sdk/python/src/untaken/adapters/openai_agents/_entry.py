"""Plays a turn on an agent that was named as the entry point."""

from types import ModuleType
from typing import Any

from agents import Agent

from untaken._replay.engine import Start
from untaken._replay.runner import Entry, Unusable

from . import _session
from ._runner import InstrumentedRunner


def entry(agent: Agent[Any], module: ModuleType) -> Entry:
    runners = {it for it in vars(module).values() if isinstance(it, InstrumentedRunner)}
    if len(runners) != 1:
        raise Unusable(f"needs one instrumented runner in its module, not {len(runners)}; name a function that runs it")
    (runner,) = runners

    def play(start: Start) -> Any:
        session = None if start.session is None else _session.MemorySession.named(start.session)
        return runner.run(agent, start.said[-1] if start.input is None else start.input, session=session)

    return play
