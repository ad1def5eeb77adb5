"""Plays a turn on an agent that was named as the entry point."""

from types import ModuleType
from typing import Any

from agents import Agent

from untaken._replay.client import RolloutTurn
from untaken._replay.entry_point import EntryPoint, InvalidEntryPoint

from . import _session
from ._runner import InstrumentedRunner


def make_entry_point(agent: Agent[Any], module: ModuleType) -> EntryPoint:
    runners = {value for value in vars(module).values() if isinstance(value, InstrumentedRunner)}
    if len(runners) != 1:
        raise InvalidEntryPoint(
            f"needs one instrumented runner in its module, not {len(runners)}; name a function that runs it"
        )
    (runner,) = runners

    def play(turn: RolloutTurn) -> Any:
        session = None if turn.session is None else _session.MemorySession.named(turn.session)
        return runner.run(agent, turn.user_texts[-1] if turn.input is None else turn.input, session=session)

    return play
