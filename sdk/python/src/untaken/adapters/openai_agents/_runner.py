"""Makes each call of the `Runner` one part of a run."""

import asyncio
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import Any

from agents import Agent, Runner, RunResult, RunResultStreaming, RunState, TResponseInputItem
from agents.tracing import traces
from typing_extensions import Unpack

from untaken._replay import REPLAYING, Stop

from .._compatibility import try_install
from .._intercept import require_attributes
from .._options import Options, validate_options
from ._adapter_run import AgentsRun
from ._session import MemorySession

Input = str | list[TResponseInputItem] | RunState[Any]

# The bookmark's key in the trace's state. That is the only part of a `RunState` that saves extra fields, and the model
# never sees it.
_BOOKMARK_KEY = "untaken"


def instrument(runner: type[Runner] = Runner, /, **options: Unpack[Options]) -> "InstrumentedRunner":
    """Returns a replacement for `Runner` whose runs are recorded, and whose tool calls are checked by `policy`.

    `untaken.adapters.Options` describes the options.
    """
    _try_install(validate_options(options))
    return InstrumentedRunner(runner, options)


def _try_install(options: Options) -> bool:
    return try_install("openai-agents", _install, options)


def _install() -> None:
    from . import _models, _tools  # They import private names, which another version may lack.

    require_attributes(traces.TraceState, "extra", "from_trace")
    require_attributes(RunState, "_trace_state", "_context", "_find_nested_approval_state")
    require_attributes(RunResultStreaming, "_trace_state", "_stored_exception", "run_loop_task")
    _models.install()
    _tools.install()


class InstrumentedRunner:
    """A replacement for `Runner`. Its methods also take `approver`: who answered the calls in a `RunState`."""

    def __init__(self, runner: type[Runner], options: Options) -> None:
        self._runner = runner
        self._options = options

    async def run(
        self, starting_agent: Agent[Any], input: Input, *, approver: str | None = None, **kwargs: Any
    ) -> RunResult:
        """Like `Runner.run`."""
        if not _try_install(self._options):
            return await self._runner.run(starting_agent, input, **kwargs)
        with self._open_part(starting_agent, input, approver, kwargs) as adapter_run:
            result = await self._runner.run(starting_agent, input, **kwargs)
            _record_result(adapter_run, result)
        return result

    def run_sync(
        self, starting_agent: Agent[Any], input: Input, *, approver: str | None = None, **kwargs: Any
    ) -> RunResult:
        """Like `Runner.run_sync`."""
        if not _try_install(self._options):
            return self._runner.run_sync(starting_agent, input, **kwargs)
        with self._open_part(starting_agent, input, approver, kwargs) as adapter_run:
            result = self._runner.run_sync(starting_agent, input, **kwargs)
            _record_result(adapter_run, result)
        return result

    def run_streamed(
        self, starting_agent: Agent[Any], input: Input, *, approver: str | None = None, **kwargs: Any
    ) -> RunResultStreaming:
        """Like `Runner.run_streamed`."""
        if not _try_install(self._options):
            return self._runner.run_streamed(starting_agent, input, **kwargs)

        def run_in_part() -> Generator[RunResultStreaming, None, None]:
            """The first `next` opens the part and starts the run. The second, after the run, ends the part."""
            with self._open_part(starting_agent, input, approver, kwargs) as adapter_run:
                result = self._runner.run_streamed(starting_agent, input, **kwargs)
                task = result.run_loop_task
                yield result
                error = _exception_of(task) or result._stored_exception
                if error:
                    raise error
                _record_result(adapter_run, result)

        # The run continues in a task of its own, but the part must end in the same context in which it was opened.
        context = copy_context()
        part = run_in_part()
        result = context.run(next, part)

        def end_part() -> None:
            # The app gets the error from `stream_events`.
            with suppress(Exception, Stop):
                context.run(next, part, None)

        if result.run_loop_task:
            result.run_loop_task = _task_with_cleanup(result.run_loop_task, end_part)
        return result

    @contextmanager
    def _open_part(
        self, agent: Agent[Any], input: Input, approver: str | None, kwargs: dict[str, Any]
    ) -> Iterator[AgentsRun]:
        state = input if isinstance(input, RunState) else None
        token = state._trace_state.extra.get(_BOOKMARK_KEY) if state and state._trace_state else None
        app_session = kwargs.get("session")
        session_id = (
            getattr(app_session, "session_id", None)
            or kwargs.get("conversation_id")
            or getattr(kwargs.get("run_config"), "group_id", None)
        )
        adapter_run = AgentsRun(self._options)
        if app_session is not None:
            if not isinstance(input, RunState):
                adapter_run.new_input_count = 1 if isinstance(input, str) else len(input)
            if REPLAYING:
                settings = getattr(app_session, "session_settings", None)
                kwargs["session"] = MemorySession.named(app_session.session_id, settings)
        with adapter_run.open(name=agent.name, input=None if state else input, session=session_id, token=token):
            if state:
                adapter_run.record_answers(state, approver)
            yield adapter_run


def _exception_of(task: asyncio.Task[Any] | None) -> BaseException | None:
    if task is None or not task.done() or task.cancelled():
        return None
    return task.exception()


def _task_with_cleanup(task: asyncio.Task[Any], cleanup: Callable[[], None]) -> asyncio.Task[Any]:
    """Returns a task that awaits `task` and then calls `cleanup`, which must be safe to call twice.

    A done callback alone would be too late, because it would run after the app has the result.
    """

    async def await_then_clean_up() -> Any:
        try:
            return await task
        finally:
            cleanup()

    def clean_up_if_never_started(_: object) -> None:
        # A task that is cancelled before it starts never reaches its `finally`.
        task.cancel()
        cleanup()

    wrapper = asyncio.create_task(await_then_clean_up())
    wrapper.add_done_callback(clean_up_if_never_started)
    return wrapper


def _record_result(adapter_run: AgentsRun, result: RunResult | RunResultStreaming) -> None:
    adapter_run.output = result.final_output
    if result.interruptions:
        _store_bookmark(result, adapter_run.pause())


def _store_bookmark(result: RunResult | RunResultStreaming, token: str) -> None:
    trace = result._trace_state or traces.TraceState.from_trace(getattr(result, "trace", None)) or traces.TraceState()
    trace.extra[_BOOKMARK_KEY] = token
    result._trace_state = trace
