"""What an adapter carries from one turn of a conversation to the next."""

from collections.abc import Callable
from typing import Any, TypeVar

from untaken._boundary import plain
from untaken._replay.engine import engine
from untaken._scope import current_scope

T = TypeVar("T")


def carry(kind: str, state: object) -> None:
    """Records what this run took over from earlier ones, so that it can be replayed without them."""
    if state and (scope := current_scope()):
        scope.agent.lineage[-1].carried.setdefault(kind, plain(state))


def carried(kind: str) -> Any:
    """Under replay, what `carry` recorded. It is given once in a rollout, whose later turns have their own past."""
    start = engine.start()
    if start.memory.setdefault(("carried", kind), start) is not start or not isinstance(start.state, dict):
        return None
    return start.state.pop(kind, None)


def remembered(key: object, make: Callable[[], T]) -> T:
    """Under replay, one object for all the turns of the rollout."""
    memory = engine.start().memory
    kept: T = memory[key] if key in memory else memory.setdefault(key, make())
    return kept
