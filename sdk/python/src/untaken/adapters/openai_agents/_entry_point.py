"""Plays a turn on an agent that was named as the entry point."""

from types import ModuleType
from typing import Any

from agents import Agent

from untaken._replay.client import RolloutTurn
from untaken._replay.entry_point import EntryPoint, InvalidEntryPoint

from .._model_replay import stop_as_unsupported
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
        agent_input = turn.user_texts[-1] if turn.has_only_user_text else turn.input
        if agent_input is None:
            # An agent always has an input, and an empty one would replay a different conversation.
            stop_as_unsupported(
                f"the record has no input and no text from the user to start {agent.name} with; "
                "name a function that runs the agent"
            )
        session = None if turn.session is None else _session.MemorySession.named(turn.session)
        return runner.run(agent, agent_input, session=session)

    return play
