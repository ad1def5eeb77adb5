"""Carries a run across a hop: to another service, process, thread or pool."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing.reduction import ForkingPickler
from typing import Any, TypeVar, cast

from opentelemetry import baggage, context

from untaken._agent_state import AgentState
from untaken._approval import Ask
from untaken._block import Block
from untaken._policy.rules import Policy
from untaken._run import Rules, RunOptions
from untaken._run_context import (
    CARRIER_KEYS,
    PROPAGATOR,
    AttachedContext,
    current_run_context,
    extract_otel_context,
    remote_run_context,
    without_run,
)
from untaken._serialization import replace_surrogates
from untaken._shapes import fields_of
from untaken._sync_async import is_async
from untaken._worker_marker import WorkerMarker, finish_process_part

F = TypeVar("F", bound=Callable[..., Any])


def inject() -> dict[str, str]:
    """Returns a carrier: a few text entries with which another service can join the current run.

    Send it as HTTP headers, as a message's fields or as MCP's `_meta`, and pass it to `activate` on the other side.
    Make a new carrier for each request. Outside a run the carrier is empty.
    """
    carrier: dict[str, str] = {}
    run_context = current_run_context()
    if run_context is None:
        return carrier
    otel_context = run_context.to_otel_context_keeping_span(run_context.parent_otel_context())
    hop_site = replace_surrogates(run_context.allocate_site("hop"))
    PROPAGATOR.inject(carrier, baggage.set_baggage("untaken.site", hop_site, otel_context))
    return carrier


def environ() -> dict[str, str]:
    """Returns this process's environment with a carrier added, as in `subprocess.run(command, env=environ())`.

    A child process that uses an Untaken SDK then joins the current run with no further code.
    """
    inherited = {key: value for key, value in os.environ.items() if key.lower() not in CARRIER_KEYS}
    carrier = {key.upper(): value for key, value in inject().items()}
    return inherited | carrier


def activate(
    carrier: object, *, plan: Sequence[str] | None = None, policy: Policy | None = None, ask: Ask | None = None
) -> Block:
    """Makes a `with` block part of the run that a carrier names, as in `with activate(request.headers):`.

    Keys may be in any case, and keys and values may be bytes. If the carrier is missing or broken, the block is in no
    run. A carrier holds no plan, policy or `ask`, so pass the ones that apply on this side.
    """
    return Block(lambda: _join_run(carrier, plan, RunOptions(policy, ask)))


@contextmanager
def _join_run(
    carrier: object, plan: Sequence[str] | None, options: RunOptions, marker: WorkerMarker | None = None
) -> Iterator[None]:
    extracted = extract_otel_context(_carrier_entries(carrier))
    run_context = remote_run_context(extracted)
    if run_context is None:
        otel_context = without_run(context.get_current())
    else:
        # The block gets its own agent, but shares the site counts, in case the same carrier is activated twice.
        shared = run_context.agent
        agent = AgentState(shared.run, shared.name, shared.site, plan=plan, site_counts=shared.site_counts)
        options.apply_to(agent)
        otel_context = replace(run_context, agent=agent).to_otel_context(extracted)
        marker = marker or WorkerMarker.announce_if_daemon(shared.run)
    try:
        with AttachedContext(otel_context):
            yield
    finally:
        finish_process_part(marker)


def _carrier_entries(carrier: Any) -> dict[str, str]:
    """Reads the carrier's keys from a mapping, an object with fields, or a sequence of pairs."""
    entries: dict[str, str] = {}
    try:
        fields = carrier if hasattr(carrier, "items") else fields_of(carrier)
        pairs = (carrier or ()) if fields is None else fields.items()
        for key, value in pairs:
            name = _as_text(key).lower()
            if name not in CARRIER_KEYS:
                continue
            if name in entries:
                # HTTP may split a list over several headers.
                entries[name] += f",{_as_text(value)}"
            else:
                entries[name] = _as_text(value)
    except (TypeError, ValueError):
        return {}
    return entries


def _as_text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else ""


def bind(function: F) -> F:
    """Returns a function that runs as part of the current run, wherever it is called later.

    Use it for threads, thread pools and process pools, which otherwise start outside the run and its policy:
    `pool.submit(untaken.bind(search), query)`.
    """
    bound = _BoundFunction(function)
    if not is_async(function):
        return cast(F, bound)

    @functools.wraps(function)
    async def bound_async(*args: Any, **kwargs: Any) -> Any:
        with AttachedContext(bound.context):
            return await function(*args, **kwargs)

    return cast(F, bound_async)


class _BoundFunction:
    """A function and the context in which it was bound. It is pickled with a carrier, and unpickled as `_FarSide`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self.context = context.get_current()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with AttachedContext(self.context):
            return self._function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce(announces_marker=False)

    def _reduce(self, *, announces_marker: bool) -> tuple[Any, ...]:
        with AttachedContext(self.context):
            run_context = current_run_context()
            carrier = inject()
        rules = Rules()
        marker = None
        if run_context is not None:
            agent = run_context.agent
            # The policy is sent too, so that a process pool is not a way around its checks.
            rules = Rules(policy=agent.policy, observe_only=agent.observe_only)
            if announces_marker:
                marker = WorkerMarker.announce(agent.run)
        return _FarSide, (carrier, rules, self._function, marker)


# A function that `multiprocessing` pickles is about to be called, so it gets a `WorkerMarker`. Any other pickled copy
# may never be called, and its marker would then leave a gap in the run.
ForkingPickler.register(_BoundFunction, functools.partial(_BoundFunction._reduce, announces_marker=True))


class _FarSide:
    """A bound function in the process that unpickled it. Pickles name this class, so it must not move or be renamed."""

    def __init__(
        self, carrier: Mapping[str, str], rules: Rules, function: Callable[..., Any], marker: WorkerMarker | None
    ) -> None:
        self._carrier = carrier
        self._rules = rules
        self._function = function
        self._marker = marker
        self._was_called = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        marker = self._marker
        if marker is not None and self._was_called:
            # A pool's `map` sends one function with a whole chunk of calls, and the sender's marker is for the first.
            marker = WorkerMarker.announce(marker.run)
        self._was_called = True
        with _join_run(self._carrier, plan=None, options=self._rules, marker=marker):
            return self._function(*args, **kwargs)
