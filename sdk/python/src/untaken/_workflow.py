"""Starts a run around a function or a `with` block, and resumes a run that paused."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, cast

from opentelemetry import context

from untaken._approval import Answer, Ask
from untaken._block import Block
from untaken._parameters import FunctionParameters
from untaken._policy.rules import Policy
from untaken._resume_token import ResumeToken
from untaken._run import ABSENT, RunOptions, RunPart
from untaken._run_context import AttachedContext
from untaken._sync_async import is_async
from untaken._warnings import warn_once

F = TypeVar("F", bound=Callable[..., Any])

Identity: TypeAlias = str | Callable[..., object] | None
"""Text or, when `workflow` is a decorator, a function that receives the decorated function's arguments."""

_OpenPart = Callable[[tuple[Any, ...], dict[str, Any]], RunPart]
"""Opens the run for one call of a decorated function, given that call's positional and keyword arguments."""


def workflow(
    name: str,
    *,
    plan: Sequence[str] | None = None,
    principal: Identity = None,
    session: Identity = None,
    user: Identity = None,
    policy: Policy | None = None,
    ask: Ask | None = None,
    input: object = ABSENT,
    observe_only: bool | None = None,
) -> "Workflow":
    """Records a function, a generator or a `with` block as a run. Inside another run, it records a sub-agent.

    A sub-agent inherits `policy`, `ask` and `observe_only`. On a decorator, `principal`, `session` and `user` may each
    be a function, which receives the same arguments as the decorated function.

    Args:
        name: The workflow's name.
        plan: The names of the actions that the run intends to take, in order.
        principal: On whose behalf the agent acts.
        session: The conversation that the run belongs to.
        user: The end user.
        policy: The policy for the run's decisions and tool calls.
        ask: Answers when a call needs approval. Without it, such a call raises `ApprovalRequired`.
        input: What the run started with. On a decorator, it defaults to the function's arguments.
        observe_only: Records what the policy would do, but filters, changes, asks and stops nothing.
    """
    if not isinstance(name, str):
        raise TypeError('a workflow needs a name, as in @untaken.workflow("support")')
    definition = _WorkflowDefinition(
        name=name,
        plan=None if plan is None else tuple(plan),
        options=RunOptions(policy, ask, observe_only),
        principal=principal,
        session=session,
        user=user,
        input=input,
    )
    return Workflow(definition)


def resume(
    token: str,
    *,
    granted: bool = False,
    approver: str | None = None,
    expired: bool = False,
    policy: Policy | None = None,
    ask: Ask | None = None,
) -> Block:
    """Continues a paused run in a `with` block, in any process, and records the answer to its approval.

    Make the paused call again inside the block. A grant covers one successful call with the same arguments. After a
    refusal, that call raises `Denied`.

    Args:
        token: The `token` of the `ApprovalRequired` that paused the run.
        granted: Whether the call may run.
        approver: Who answered.
        expired: True if nobody answered in time.
        policy: The workflow's policy. The token does not hold it, so pass it again.
        ask: Answers any further request for approval.

    Raises:
        TypeError: If the run had a policy and `policy` is not given.
    """
    resume_token = ResumeToken.decode(token)
    answer = Answer(granted, approver, expired)
    if resume_token.had_policy and policy is None:
        raise TypeError("The run had a policy. Pass it to resume, or the calls that follow would go unchecked")
    return Block(lambda: _ActivePart(resume_token.resume(answer, RunOptions(policy, ask))))


@dataclass(frozen=True)
class _WorkflowDefinition:
    """The arguments of `workflow`."""

    name: str
    plan: Sequence[str] | None
    options: RunOptions
    principal: Identity
    session: Identity
    user: Identity
    input: object

    def open_part(self, default_input: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> RunPart:
        principal = _resolve_identity("principal", self.principal, args, kwargs)
        session = _resolve_identity("session", self.session, args, kwargs)
        user = _resolve_identity("user", self.user, args, kwargs)
        run_input = default_input if self.input is ABSENT else self.input
        part = RunPart.open(self.name, plan=self.plan, options=self.options)
        part.record_start(principal=principal, session=session, user=user, input=run_input)
        return part


def _resolve_identity(option_name: str, identity: Identity, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    if not callable(identity):
        return identity
    try:
        return identity(*args, **kwargs)
    except Exception as error:
        warn_once(f"a workflow's `{option_name}` raised {type(error).__name__}, so it is not recorded.")
        return None


class Workflow(Block):
    """The result of `workflow`. Use it as a decorator, or in `with` or `async with`."""

    def __init__(self, definition: _WorkflowDefinition) -> None:
        super().__init__(lambda: _ActivePart(definition.open_part(ABSENT, args=(), kwargs={})))
        self._definition = definition

    def __call__(self, function: F) -> F:
        parameters = FunctionParameters(function)

        def open_part(args: tuple[Any, ...], kwargs: dict[str, Any]) -> RunPart:
            return self._definition.open_part(parameters.arguments_by_name(args, kwargs), args, kwargs)

        if inspect.isgeneratorfunction(function):
            wrapper = _wrap_generator(function, open_part)
        elif inspect.isasyncgenfunction(function):
            wrapper = _wrap_async_generator(function, open_part)
        elif is_async(function):
            wrapper = _wrap_async_function(function, open_part)
        else:
            wrapper = _wrap_function(function, open_part)
        return cast(F, functools.update_wrapper(wrapper, function))


def _wrap_function(function: Callable[..., Any], open_part: _OpenPart) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with _ActivePart(open_part(args, kwargs)) as active:
            active.output = function(*args, **kwargs)
            return active.output

    return wrapper


def _wrap_async_function(function: Callable[..., Any], open_part: _OpenPart) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with _ActivePart(open_part(args, kwargs)) as active:
            active.output = await function(*args, **kwargs)
            return active.output

    return wrapper


def _wrap_generator(function: Callable[..., Any], open_part: _OpenPart) -> Callable[..., Any]:
    """Forwards values and exceptions as `yield from` does, but with the run active only while the generator runs."""

    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        part = _GeneratorPart(open_part(args, kwargs))
        advance = generator.send
        sent = None
        while True:
            try:
                with part.activate_for_one_item(StopIteration):
                    item = advance(sent)
            except StopIteration as stop:
                return stop.value
            try:
                sent = yield item
                advance = generator.send
            except BaseException as thrown:
                sent = thrown
                advance = generator.throw

    return wrapper


def _wrap_async_generator(function: Callable[..., Any], open_part: _OpenPart) -> Callable[..., Any]:
    """The async form of `_wrap_generator`."""

    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        part = _GeneratorPart(open_part(args, kwargs))
        advance = generator.asend
        sent = None
        while True:
            try:
                with part.activate_for_one_item(StopAsyncIteration):
                    item = await advance(sent)
            except StopAsyncIteration:
                return
            try:
                sent = yield item
                advance = generator.asend
            except BaseException as thrown:
                sent = thrown
                advance = generator.athrow

    return wrapper


class _ActivePart:
    """Keeps a part of a run active for a `with` block, and ends the part when the block ends."""

    def __init__(self, part: RunPart) -> None:
        self._part = part
        self._attached = part.activate()
        self.output: object = ABSENT

    def __enter__(self) -> "_ActivePart":
        self._attached.__enter__()
        return self

    def __exit__(self, _error_type: object, error: BaseException | None, _traceback: object) -> None:
        self._attached.__exit__()
        self._part.end(output=self.output, error=error)


class _GeneratorPart:
    """Keeps a part of a run active only while its generator runs, so that the run does not leak into the consumer."""

    def __init__(self, part: RunPart) -> None:
        self._part = part
        self._otel_context = part.run_context.to_otel_context()

    @contextmanager
    def activate_for_one_item(self, stop_type: type[Exception]) -> Iterator[None]:
        """Ends the part if the generator raises. `stop_type` is the exception that marks its normal end."""
        try:
            with AttachedContext(self._otel_context):
                yield
                # The generator may have yielded inside a block of its own, such as `with choice:`.
                self._otel_context = context.get_current()
        except stop_type as stop:
            return_value = getattr(stop, "value", None)
            self._part.end(output=ABSENT if return_value is None else return_value)
            raise
        except BaseException as error:
            self._part.end(error=error)
            raise
