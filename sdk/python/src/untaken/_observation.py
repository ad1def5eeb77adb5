"""Context that reaches the agent without a tool call."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar, overload

from untaken._boundary import Boundary, cross
from untaken._calling import Caller, awaiting, blocking, finish, original
from untaken._run import in_a_run
from untaken._scope import Scope

T = TypeVar("T")


@overload
def observe(source: str, value: Callable[[], T], *, summary: str | None = None, entities: Iterable[str] = ()) -> T: ...
@overload
def observe(source: str, value: T, *, summary: str | None = None, entities: Iterable[str] = ()) -> T: ...
def observe(source: str, value: object, *, summary: str | None = None, entities: Iterable[str] = ()) -> Any:
    """Records a document, a memory or a retrieval, and returns it. Given a function, it calls and times that."""
    return finish(in_a_run(source, lambda scope: _observe(blocking, scope, source, value, summary, entities)))


async def aobserve(
    source: str, fetch: Callable[[], Awaitable[T]], *, summary: str | None = None, entities: Iterable[str] = ()
) -> T:
    """`observe`, for a function that is async."""
    value: T = await in_a_run(source, lambda scope: _observe(awaiting, scope, source, fetch, summary, entities))
    return value


async def _observe(
    caller: Caller, scope: Scope, source: str, given: object, summary: str | None, entities: Iterable[str]
) -> Any:
    site = scope.take_site(source)
    step = scope.start("observation", f"observe {source}", site)
    step.set("untaken.observation.source", source)
    step.keep_line("untaken.result.summary", summary)
    step.keep_list("untaken.entity.refs", [entities] if isinstance(entities, str) else entities)
    try:
        with scope.under(step, scope.site).current():
            value = await cross(
                Boundary("observation", site, source), caller, given if callable(given) else lambda: given
            )
    except BaseException as error:
        step.fail(original(error))
        raise
    else:
        step.keep("gen_ai.tool.call.result", value)
        scope.agent.results[source] = step.id
        return value
    finally:
        step.end()
