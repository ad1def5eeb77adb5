"""The one place to ask: all of the app's code that a boundary covers is reached through `cross`."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from untaken._calling import Caller, settled


class Boundary(NamedTuple):
    kind: Literal["decision", "model", "tool", "check", "approval", "observation", "now", "random"]
    site: str
    request: object
    """What is being asked for: the candidates, the call, the prompt."""


async def cross(boundary: Boundary, caller: Caller, live: Callable[[], Any]) -> Any:
    """Gives the boundary's value. While recording, the answer is always to run it live."""
    value = await caller(live)
    return settled(value) if boundary.kind in ("decision", "check", "approval") else value
