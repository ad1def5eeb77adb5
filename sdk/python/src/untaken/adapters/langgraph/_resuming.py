"""Under replay, answers the app's own `interrupt()` with the engine's answer, without pausing the graph."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from langgraph._internal._constants import CONFIG_KEY_SCRATCHPAD
from langgraph.errors import GraphInterrupt
from langgraph.pregel import _runner
from langgraph.types import Interrupt, PregelExecutableTask

from .._intercept import intercept
from . import _interrupts
from ._adapter_run import GraphRun


def install() -> None:
    intercept(_runner, "run_with_retry", GraphRun.current, _run)
    intercept(_runner, "arun_with_retry", GraphRun.current, _arun)


def _run(adapter_run: GraphRun, run: Callable[..., Any], task: PregelExecutableTask, *args: Any, **kwargs: Any) -> Any:
    while True:
        try:
            return run(task, *args, **kwargs)
        except GraphInterrupt as pause:
            can_rerun = _prepare_rerun(adapter_run, task, pause.args[0])
            if not can_rerun:
                raise


async def _arun(
    adapter_run: GraphRun, run: Callable[..., Awaitable[Any]], task: PregelExecutableTask, *args: Any, **kwargs: Any
) -> Any:
    while True:
        try:
            return await run(task, *args, **kwargs)
        except GraphInterrupt as pause:
            can_rerun = _prepare_rerun(adapter_run, task, pause.args[0])
            if not can_rerun:
                raise


def _prepare_rerun(adapter_run: GraphRun, task: PregelExecutableTask, interrupts: Sequence[Interrupt]) -> bool:
    """Prepares the task to run again from its start, as a resume would. Returns false if the task must wait."""
    settings = task.config["configurable"]
    # A recorded request is named after the node of the outermost graph, which comes first in the namespace.
    node = settings["checkpoint_ns"].partition(":")[0]
    values = _interrupts.replayed_resume_values(adapter_run, node, interrupts)
    if values is None:
        return False
    scratchpad = settings[CONFIG_KEY_SCRATCHPAD]
    # The task starts again, so its interrupts, calls and subgraphs are numbered from zero again.
    counters: dict[str, Any] = {f"{name}_counter": count().__next__ for name in ("interrupt", "call", "subgraph")}
    settings[CONFIG_KEY_SCRATCHPAD] = replace(scratchpad, resume=[*scratchpad.resume, *values], **counters)
    return True
