"""The state that an adapter carries from one turn of a conversation to the next."""

from collections.abc import Callable
from typing import Any, TypeVar

from untaken._replay.client import replay_client
from untaken._run_context import current_run_context
from untaken._serialization import to_json_value

T = TypeVar("T")


def record_initial_state(key: str, state: object) -> None:
    """Records the state that this run took over from earlier runs, so that it can be replayed without them."""
    run_context = current_run_context()
    if state and run_context is not None:
        run_context.agent.root.conversation_state.setdefault(key, to_json_value(state))


def take_initial_state(key: str) -> Any:
    """Under replay, returns the recorded state once for each rollout. Later turns continue from the rollout's own."""
    turn = replay_client.current_turn()
    first_turn_to_ask = turn.memory.setdefault(("initial state", key), turn)
    if first_turn_to_ask is not turn or not isinstance(turn.state, dict):
        return None
    return turn.state.pop(key, None)


def shared_in_rollout(key: object, make: Callable[[], T]) -> T:
    """Under replay, returns the same object for this key in every turn of the rollout."""
    memory = replay_client.current_turn().memory
    if key not in memory:
        memory.setdefault(key, make())  # If two threads get here, the first object is kept.
    shared: T = memory[key]
    return shared
