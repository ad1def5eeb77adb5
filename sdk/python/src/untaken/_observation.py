"""Records context that reaches the agent without a tool call."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, overload

from untaken._boundary import AppCode, Boundary, run_boundary
from untaken._replay.deserialization import UNDECLARED, deserialize, return_type
from untaken._run import run_step
from untaken._run_context import RunContext
from untaken._serialization import Json, to_json_value
from untaken._span_recorder import SpanRecorder
from untaken._sync_async import Caller, call_async, call_sync, run_sync, unwrap_error

T = TypeVar("T")


@overload
def observe(
    source: str,
    value: Callable[[], T],
    *,
    summary: str | None = None,
    entities: Iterable[str] = (),
    simulator: Callable[[], T] | None = None,
) -> T: ...
@overload
def observe(
    source: str,
    value: T,
    *,
    summary: str | None = None,
    entities: Iterable[str] = (),
    simulator: Callable[[], T] | None = None,
) -> T: ...
def observe(
    source: str,
    value: object,
    *,
    summary: str | None = None,
    entities: Iterable[str] = (),
    simulator: AppCode | None = None,
) -> Any:
    """Records something that the agent learned without a tool call, such as a document or a memory, and returns it.

    Args:
        source: Where the value came from. `consume` refers to the observation by this name.
        value: The value, or a function that fetches it. A function is called and timed, and a replay can skip it.
        summary: One line that describes the value.
        entities: The records that the value is about, such as `billing:ch_1`.
        simulator: Under replay, returns another value that the source might have given.
    """
    return run_sync(_observe(call_sync, source, value, summary, entities, simulator))


async def aobserve(
    source: str,
    fetch: Callable[[], Awaitable[T]],
    *,
    summary: str | None = None,
    entities: Iterable[str] = (),
    simulator: Callable[[], T | Awaitable[T]] | None = None,
) -> T:
    """The async form of `observe`. It awaits `fetch()`, and records and returns the result."""
    value: T = await _observe(call_async, source, fetch, summary, entities, simulator)
    return value


async def _observe(
    caller: Caller,
    source: str,
    value_or_fetch: object,
    summary: str | None,
    entities: Iterable[str],
    simulator: AppCode | None,
) -> Any:
    fetch = value_or_fetch if callable(value_or_fetch) else lambda: value_or_fetch

    async def observe_in_run(run_context: RunContext) -> Any:
        with open_observation(run_context, source) as observation:
            recorder = observation.recorder
            recorder.set_payload_line("untaken.result.summary", summary)
            recorder.set_payload_list("untaken.entity.refs", [entities] if isinstance(entities, str) else entities)
            value = await run_boundary(ObservationBoundary(observation.site, value_or_fetch, simulator), caller, fetch)
            observation.record_value(value)
            return value

    return await run_step(source, observe_in_run)


class OpenObservation(NamedTuple):
    """An observation whose span has started."""

    recorder: SpanRecorder
    site: str

    def record_value(self, value: object) -> None:
        """Records the value that a replay gives back."""
        self.recorder.set_payload_json("gen_ai.tool.call.result", value)


@contextmanager
def open_observation(
    run_context: RunContext, source: str, inner_searches: list[Any] | None = None
) -> Iterator[OpenObservation]:
    """Records the block as an observation. A retrieval gives `inner_searches`, which `RunContext` describes."""
    site = run_context.allocate_site(source)
    recorder = run_context.start_span("observation", f"observe {source}", site)
    recorder.set_attribute("untaken.observation.source", source)
    # Steps inside the block get sites under this one. A replay skips them, and later sites must not shift.
    inside = replace(run_context, site=site, span=recorder.span, is_in_observation=True, inner_searches=inner_searches)
    try:
        with inside.activate():
            yield OpenObservation(recorder, site)
    except BaseException as error:
        recorder.mark_failed(unwrap_error(error))
        raise
    else:
        run_context.agent.latest_results[source] = recorder.span_id
    finally:
        recorder.end()


class ObservationBoundary(Boundary):
    kind = "context"

    def __init__(self, site: str, value_or_fetch: object, simulator: AppCode | None) -> None:
        super().__init__(site)
        self._value_or_fetch = value_or_fetch
        self.simulator = simulator

    def question(self) -> Json:
        question: Json = {"simulated": self.simulator is not None}
        if not callable(self._value_or_fetch):
            question["value"] = to_json_value(self._value_or_fetch)
        return question

    def decode_value(self, answer: Json) -> Any:
        recorded = answer["value"]
        if callable(self._value_or_fetch):
            value_type = return_type(self._value_or_fetch)
            if value_type is UNDECLARED:
                value_type = return_type(self.simulator)
            return deserialize(recorded, value_type)

        app_value = self._value_or_fetch
        if to_json_value(app_value) == recorded:
            return app_value
        return deserialize(recorded, _infer_type(app_value))


def _infer_type(value: object) -> Any:
    """The value's type, with the item type added for a list whose items all have the same type."""
    if isinstance(value, list):
        item_types = {type(item) for item in value}
        if len(item_types) == 1:
            return list[item_types.pop()]  # type: ignore[misc]
    return type(value)
