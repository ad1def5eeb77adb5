"""The functions with which an app adds facts to the current run. Outside a run they warn and do nothing."""

from collections.abc import Callable

from untaken._agent_state import state_lock
from untaken._declaration import find_declaration
from untaken._run_context import RunContext, current_run_context
from untaken._vocabulary import Status
from untaken._warnings import warn_once


def run_id() -> str | None:
    """Returns the id of the current run, as `untaken show` takes it, or `None` outside a run.

    The id is the run's trace id in hex.
    """
    run_context = current_run_context()
    if run_context is None:
        return None
    return f"{run_context.agent.run.trace_id:032x}"


def outcome(status: Status) -> None:
    """Records how the current workflow ended: `success`, `partial`, `failed`, `skipped` or `unknown`."""
    run_context = _run_context_or_warn("outcome")
    if run_context is not None:
        run_context.agent.outcome = status


def iteration(number: int | None = None) -> None:
    """Starts the next iteration of the agent's loop, or iteration `number`.

    Until this is first called, each decision counts as one iteration.
    """
    run_context = _run_context_or_warn("iteration")
    if run_context is not None:
        run_context.agent.start_iteration(number)


def consume(*sources: str | Callable[..., object]) -> None:
    """Records that the agent uses these observations, or the latest results of these tools.

    Name an observation by its source, and a tool by its name or its function. Inside a chooser or a tool, this applies
    to that decision or action. Anywhere else it applies to the next decision or action.
    """
    run_context = _run_context_or_warn("consume")
    if run_context is None:
        return
    enclosing_step = run_context.decision or run_context.action
    for source in sources:
        name = _source_name(source)
        span_id = run_context.agent.find_latest_result(name)
        if span_id is None:
            warn_once(f"consume() names {name!r}, which has given this run no result.")
            continue
        with state_lock:
            consumed = enclosing_step.recorder.consumed if enclosing_step else run_context.agent.consumed
            consumed.append(span_id)


def recover(tool: str | Callable[..., object]) -> None:
    """Records that the next action recovers from the latest failure of this tool, given by name or as its function."""
    run_context = _run_context_or_warn("recover")
    if run_context is None:
        return
    name = _source_name(tool)
    span_id = run_context.agent.find_latest_failure(name)
    run_context.agent.recovers = span_id
    if span_id is None:
        warn_once(f"recover() names {name!r}, which has not failed in this run.")


def _source_name(source: str | Callable[..., object]) -> str:
    if isinstance(source, str):
        return source
    declaration = find_declaration(source)
    if declaration is not None:
        return declaration.name
    return str(getattr(source, "name", None) or getattr(source, "__name__", ""))


def _run_context_or_warn(function_name: str) -> RunContext | None:
    run_context = current_run_context()
    if run_context is None:
        warn_once(f"{function_name}() was called outside a workflow. In a thread or a pool, see untaken.bind.")
    return run_context
