"""The `tool` decorator, and what a tool can say of its own call."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar, cast

from untaken._action import Invoke, run_action
from untaken._calling import awaiting, blocking, finish, is_async
from untaken._declaration import DECLARATION, Call, Check, Tool
from untaken._parameters import Parameters
from untaken._policy.rules import Policy
from untaken._scope import current_scope
from untaken._vocabulary import Effect, ErrorClass, Status
from untaken._warnings import warn_once

F = TypeVar("F", bound=Callable[..., Any])


def tool(
    *,
    effect: Effect = "unknown",
    name: str | None = None,
    safe: Collection[str] = (),
    entities: Mapping[str, str] | None = None,
    mutation_id: str | None = None,
    errors: Mapping[type[BaseException], ErrorClass] | None = None,
    policy: Policy | None = None,
    check: Check | None = None,
    candidate: Mapping[str, Any] | None = None,
    simulator: Callable[..., Any] | None = None,
) -> Callable[[F], F]:
    """Makes each call of a sync or async function an action. The options are the fields of `Tool`.

    A call may raise `Denied` or `ApprovalRequired`. The function's own exceptions pass through unchanged.
    """

    def decorate(function: F) -> F:
        declared = Tool(
            name or getattr(function, "__name__", type(function).__name__),
            effect=effect,
            safe=safe,
            entities=entities or {},
            mutation_id=mutation_id,
            errors=errors or {},
            policy=policy,
            check=check,
            candidate=candidate or {},
            simulator=simulator,
        )
        return cast(F, _recorded(declared, function))

    return decorate


def _recorded(declared: Tool, function: Callable[..., Any]) -> Callable[..., Any]:
    parameters = Parameters(function)

    def propose(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Call, Invoke]:
        proposed = parameters.named(args, kwargs)

        def invoke(allowed: Mapping[str, Any]) -> Any:
            return (
                function(*args, **kwargs) if allowed is proposed else parameters.call(function, args, kwargs, allowed)
            )

        return Call(declared, proposed, function=function), invoke

    def run(*args: Any, **kwargs: Any) -> Any:
        result = finish(run_action(blocking, *propose(args, kwargs)))
        if inspect.iscoroutine(result):
            warn_once(f"{declared.name} returns a coroutine, whose work is not recorded. Decorate an `async def`.")
        return result

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        return await run_action(awaiting, *propose(args, kwargs))

    wrapper = functools.wraps(function)(run_async if is_async(function) else run)
    setattr(wrapper, DECLARATION, declared)
    return wrapper


def annotate(
    *,
    summary: str | None = None,
    status: Status | None = None,
    entities: Iterable[str] = (),
    mutation_id: str | None = None,
    error_class: ErrorClass | None = None,
) -> None:
    """Says, from inside a tool, what its declaration cannot. An `error_class` makes the action a failure."""
    scope = current_scope()
    if scope is None or (action := scope.action) is None:
        warn_once("annotate() was called outside a tool, and does nothing there.")
        return
    action.step.keep_line("untaken.result.summary", summary)
    action.status = status or action.status
    action.entities += [entities] if isinstance(entities, str) else entities
    action.mutation_id = action.mutation_id if mutation_id is None else mutation_id
    action.error_class = error_class or action.error_class
