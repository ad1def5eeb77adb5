"""Plays a turn on an agent that was named as the entry point."""

from types import ModuleType
from typing import Any

from pydantic_ai import ModelMessagesTypeAdapter
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability

from untaken._replay.client import RolloutTurn
from untaken._replay.entry_point import EntryPoint, InvalidEntryPoint

from ._capability import Untaken

_HISTORY = "history"


def make_entry_point(agent: AbstractAgent[Any, Any], _: ModuleType) -> EntryPoint:
    capabilities: list[AbstractCapability[Any]] = []
    agent.root_capability.apply(capabilities.append)
    if not any(isinstance(capability, Untaken) for capability in capabilities):
        raise InvalidEntryPoint("is not instrumented: give it `capabilities=[instrument()]`")

    async def play(turn: RolloutTurn) -> None:
        recorded_input = turn.user_texts[-1] if turn.has_only_user_text else turn.input
        if isinstance(recorded_input, dict):
            prompt = recorded_input["prompt"]
            recorded_history = recorded_input["history"]
        else:
            prompt = recorded_input
            recorded_history = []
        # A later turn continues from the rollout's own history, which may differ from the recorded one.
        history = turn.memory.get(_HISTORY) or ModelMessagesTypeAdapter.validate_python(recorded_history)
        result = await agent.run(prompt, message_history=history, conversation_id=turn.session)
        turn.memory[_HISTORY] = result.all_messages()

    return play
