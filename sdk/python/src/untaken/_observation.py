"""Context that reaches the agent without a tool call."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar, overload

from untaken._boundary import Boundary, Live, cross, plain
from untaken._calling import Caller, awaiting, blocking, finish, original
from untaken._replay.connection import Json
from untaken._replay.rebuilding import UNDECLARED, rebuilt, result_type
from untaken._run import in_a_run
from untaken._scope import Scope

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
    simulator: Live | None = None,
) -> Any:
    """Records a document, a memory or a retrieval, and returns it. Given a function, it calls and times that.

    Under replay, `simulator` draws another value that the source might have given.
    """
    return finish(in_a_run(source, lambda it: _observe(blocking, it, source, value, summary, entities, simulator)))


async def aobserve(
    source: str,
    fetch: Callable[[], Awaitable[T]],
    *,
    summary: str | None = None,
    entities: Iterable[str] = (),
    simulator: Callable[[], T | Awaitable[T]] | None = None,
) -> T:
    """`observe`, for a function that is async."""
    value: T = await in_a_run(source, lambda it: _observe(awaiting, it, source, fetch, summary, entities, simulator))
    return value


class _Context(Boundary):
    kind = "context"

    def __init__(self, site: str, given: object, simulator: Live | None) -> None:
        super().__init__(site)
        self._given, self.simulator = given, simulator

    def question(self) -> Json:
        value = {} if callable(self._given) else {"value": plain(self._given)}
        return {"simulated": self.simulator is not None, **value}

    def use(self, answer: Json) -> Any:
        given, value = self._given, answer["value"]
        if not callable(given):
            return given if plain(given) == value else rebuilt(value, _type_of(given))
        hint = result_type(given)
        return rebuilt(value, result_type(self.simulator) if hint is UNDECLARED else hint)


def _type_of(value: object) -> Any:
    if isinstance(value, list) and len(kinds := set(map(type, value))) == 1:
        return list[kinds.pop()]  # type: ignore[misc]
    return type(value)


async def _observe(
    caller: Caller,
    scope: Scope,
    source: str,
    given: object,
    summary: str | None,
    entities: Iterable[str],
    simulator: Live | None,
) -> Any:
    site = scope.take_site(source)
    step = scope.start("observation", f"observe {source}", site)
    step.set("untaken.observation.source", source)
    step.keep_line("untaken.result.summary", summary)
    step.keep_list("untaken.entity.refs", [entities] if isinstance(entities, str) else entities)
    try:
        # A replay skips the function, so the steps inside it must not take their sites from those that follow.
        with scope.under(step, site).current():
            value = await cross(_Context(site, given, simulator), caller, given if callable(given) else lambda: given)
    except BaseException as error:
        step.fail(original(error))
        raise
    else:
        step.keep("gen_ai.tool.call.result", value)
        scope.agent.results[source] = step.id
        return value
    finally:
        step.end()
