"""What an app says about the run that it is in. Outside a run these do nothing."""

from collections.abc import Callable

from untaken._agent import lock
from untaken._declaration import declaration_of
from untaken._scope import Scope, current_scope
from untaken._vocabulary import Status
from untaken._warnings import warn_once


def run_id() -> str | None:
    """The current run's id, which is its trace id in hex."""
    scope = current_scope()
    return None if scope is None else f"{scope.agent.run.trace_id:032x}"


def outcome(status: Status) -> None:
    """Says how the current workflow ended."""
    if scope := _scope_for("outcome"):
        scope.agent.outcome = status


def iteration(number: int | None = None) -> None:
    """Starts the next turn of the agent's loop, or turn `number`. From then on decisions no longer count turns."""
    if scope := _scope_for("iteration"):
        scope.agent.count_iteration(number)


def consume(*sources: str | Callable[..., object]) -> None:
    """Says that these observations, or these tools' latest results, are being used.

    Inside a chooser or a tool it marks that step, and otherwise the next decision or action.
    """
    if (scope := _scope_for("consume")) is None:
        return
    step = scope.decision or scope.action
    for name in map(_name_of, sources):
        found = [agent.results[name] for agent in scope.agent.lineage if name in agent.results]
        if not found:
            warn_once(f"consume() names {name!r}, which has given this run no result.")
        with lock:
            (step.step.consumed if step else scope.agent.consumed).extend(found[:1])


def recover(tool: str | Callable[..., object]) -> None:
    """Marks the next action as making good this tool's latest failure."""
    if scope := _scope_for("recover"):
        name = _name_of(tool)
        failures = (agent.failures[name] for agent in scope.agent.lineage if name in agent.failures)
        scope.agent.recovers = next(failures, None)
        if scope.agent.recovers is None:
            warn_once(f"recover() names {name!r}, which has not failed in this run.")


def _name_of(source: str | Callable[..., object]) -> str:
    if isinstance(source, str):
        return source
    declared = declaration_of(source)
    return declared.name if declared else str(getattr(source, "name", None) or getattr(source, "__name__", ""))


def _scope_for(function: str) -> Scope | None:
    if (scope := current_scope()) is None:
        warn_once(f"{function}() was called outside a workflow. In a thread or a pool, see untaken.bind.")
    return scope
