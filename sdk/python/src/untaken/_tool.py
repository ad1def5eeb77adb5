"""The `tool` decorator, and `annotate`, with which a tool describes its own call."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar, cast

from untaken._action import run_action
from untaken._declaration import DECLARATION_ATTRIBUTE, Check, Tool
from untaken._parameters import FunctionParameters
from untaken._policy.rules import Policy
from untaken._run_context import current_run_context
from untaken._sync_async import Caller, call_async, call_sync, is_async, run_sync
from untaken._tool_call import ToolCall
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
    """Decorates a sync or async function, so that each call is checked against the policy and recorded as an action.

    A call may raise `Denied` or `ApprovalRequired`. The function's own exceptions pass through unchanged.

    Args:
        effect: `read`, `reversible`, `irreversible` or `unknown`. A replay runs only the tools that are `read`.
        name: The tool's name. It defaults to the function's.
        safe: The names of the arguments whose values any tracing backend may see.
        entities: Maps each argument or result field that holds a record's id to that record's system.
        mutation_id: The field of the result that holds the id of the write.
        errors: Maps the function's exception types to error classes, such as `transient`.
        policy: The policy for this tool's calls, used instead of the workflow's.
        check: Your own check, `(tool, arguments) -> Verdict`. It runs before the policy.
        candidate: The fields that constraints test when an adapter offers the tool to a model.
        simulator: Under replay, runs instead of the function for a call that was not recorded.
    """

    def decorate(function: F) -> F:
        declaration = Tool(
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
        return cast(F, _wrap_tool(declaration, function))

    return decorate


def _wrap_tool(declaration: Tool, function: Callable[..., Any]) -> Callable[..., Any]:
    parameters = FunctionParameters(function)

    async def call_tool(caller: Caller, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        proposed = parameters.arguments_by_name(args, kwargs)

        def invoke(authorized: Mapping[str, Any]) -> Any:
            if authorized is proposed:
                return function(*args, **kwargs)
            return parameters.call_by_name(authorized, args, kwargs)

        return await run_action(caller, ToolCall(declaration, proposed, function=function), invoke)

    def sync_wrapper(*args: Any, **kwargs: Any) -> Any:
        result = run_sync(call_tool(call_sync, args, kwargs))
        if inspect.iscoroutine(result):
            warn_once(f"{declaration.name} returns a coroutine, whose work is not recorded. Decorate an `async def`.")
        return result

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        return await call_tool(call_async, args, kwargs)

    wrapper = async_wrapper if is_async(function) else sync_wrapper
    functools.update_wrapper(wrapper, function)
    setattr(wrapper, DECLARATION_ATTRIBUTE, declaration)
    return wrapper


def annotate(
    *,
    summary: str | None = None,
    status: Status | None = None,
    entities: Iterable[str] = (),
    mutation_id: str | None = None,
    error_class: ErrorClass | None = None,
) -> None:
    """Adds facts that only the call itself knows to the current action. Call it from inside a tool.

    Args:
        summary: One line that describes the result.
        status: How the call ended, such as `partial`.
        entities: The records that the call touched, such as `billing:ch_1`.
        mutation_id: The id of the write.
        error_class: The class of the failure. Unless `status` is given, the action is then recorded as failed.
    """
    run_context = current_run_context()
    action = run_context.action if run_context else None
    if action is None:
        warn_once("annotate() was called outside a tool, and does nothing there.")
        return
    action.recorder.set_payload_line("untaken.result.summary", summary)
    action.entities += [entities] if isinstance(entities, str) else entities
    if status:
        action.status = status
    if mutation_id is not None:
        action.mutation_id = mutation_id
    if error_class:
        action.error_class = error_class
