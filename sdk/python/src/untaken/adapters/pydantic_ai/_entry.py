"""Plays a turn on an agent that was named as the entry point."""

from types import ModuleType
from typing import Any

from pydantic_ai import ModelMessagesTypeAdapter
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability

from untaken._replay.engine import Start
from untaken._replay.runner import Entry, Unusable

from ._capability import Untaken

_HISTORY = "history"


def entry(agent: AbstractAgent[Any, Any], _: ModuleType) -> Entry:
    capabilities: list[AbstractCapability[Any]] = []
    agent.root_capability.apply(capabilities.append)
    if not any(isinstance(it, Untaken) for it in capabilities):
        raise Unusable("is not instrumented: give it `capabilities=[instrument()]`")

    async def play(start: Start) -> None:
        given = start.said[-1] if start.input is None and start.said else start.input
        prompt, recorded = (given["prompt"], given["history"]) if isinstance(given, dict) else (given, [])
        # A conversation that has gone another way goes on from there.
        history = start.memory.get(_HISTORY) or ModelMessagesTypeAdapter.validate_python(recorded)
        result = await agent.run(prompt, message_history=history, conversation_id=start.session)
        start.memory[_HISTORY] = result.all_messages()

    return play
