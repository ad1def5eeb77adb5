"""Starts a run around a function or a block, and resumes one that paused."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar, cast

from opentelemetry import context

from untaken._approval import Answer, Ask, Paused
from untaken._block import Block
from untaken._calling import is_async
from untaken._parameters import Parameters
from untaken._policy.rules import Policy
from untaken._run import ABSENT, Rules, RunPart
from untaken._scope import Attached
from untaken._warnings import warn_once

F = TypeVar("F", bound=Callable[..., Any])
Identity: TypeAlias = str | Callable[..., object] | None
"""On a decorator, a callable is given the function's arguments."""


class _Running:
    """Keeps a part current, and closes it."""

    def __init__(self, part: RunPart) -> None:
        self._part = part
        self._attached = part.current()
        self.output: object = ABSENT

    def __enter__(self) -> "_Running":
        self._attached.__enter__()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._attached.__exit__()
        self._part.close(output=self.output, error=error)


class Workflow(Block):
    """What `workflow` returns."""

    def __init__(
        self, name: str, plan: Sequence[str] | None, rules: Rules, identities: dict[str, Identity], input: object
    ) -> None:
        super().__init__(lambda: _Running(self._open(ABSENT, (), {})))
        self._name, self._plan, self._rules, self._identities, self._input = name, plan, rules, identities, input

    def __call__(self, function: F) -> F:
        parameters = Parameters(function)

        def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> RunPart:
            return self._open(parameters.named(args, kwargs), args, kwargs)

        def run(*args: Any, **kwargs: Any) -> Any:
            with _Running(start(args, kwargs)) as running:
                running.output = function(*args, **kwargs)
                return running.output

        async def run_async(*args: Any, **kwargs: Any) -> Any:
            with _Running(start(args, kwargs)) as running:
                running.output = await function(*args, **kwargs)
                return running.output

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            inner, turns = function(*args, **kwargs), _Turns(start(args, kwargs))
            advance, sent = inner.send, None
            while True:
                try:
                    with turns.next(StopIteration):
                        item = advance(sent)
                except StopIteration as stop:
                    return stop.value
                try:
                    advance, sent = inner.send, (yield item)
                except BaseException as thrown:
                    advance, sent = inner.throw, thrown

        async def generate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            inner, turns = function(*args, **kwargs), _Turns(start(args, kwargs))
            advance, sent = inner.asend, None
            while True:
                try:
                    with turns.next(StopAsyncIteration):
                        item = await advance(sent)
                except StopAsyncIteration:
                    return
                try:
                    advance, sent = inner.asend, (yield item)
                except BaseException as thrown:
                    advance, sent = inner.athrow, thrown

        wrapper: Callable[..., Any] = run_async if is_async(function) else run
        if inspect.isgeneratorfunction(function):
            wrapper = generate
        elif inspect.isasyncgenfunction(function):
            wrapper = generate_async
        return cast(F, functools.wraps(function)(wrapper))

    def _open(self, arguments: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> RunPart:
        identities = {key: _identity(key, given, args, kwargs) for key, given in self._identities.items()}
        part = RunPart.open(self._name, plan=self._plan, rules=self._rules)
        part.describe(**identities, input=arguments if self._input is ABSENT else self._input)
        return part


class _Turns:
    """Makes a part current only while its generator runs, so that the run does not leak into the consumer."""

    def __init__(self, part: RunPart) -> None:
        self._part = part
        self._context = part.scope.context()

    @contextmanager
    def next(self, end: type[Exception]) -> Iterator[None]:
        try:
            with Attached(self._context):
                yield
                self._context = context.get_current()
        except end as stop:
            output = getattr(stop, "value", None)
            self._part.close(output=ABSENT if output is None else output)
            raise
        except BaseException as error:
            self._part.close(error=error)
            raise


def _identity(key: str, given: Identity, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    try:
        return given(*args, **kwargs) if callable(given) else given
    except Exception as error:
        warn_once(f"a workflow's `{key}` raised {type(error).__name__}, so it is not recorded.")
        return None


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
) -> Workflow:
    """Records a function, a generator or a `with` block as a run or, inside a run, as a sub-agent.

    `ask` is called when a tool needs approval. Without it the call raises `ApprovalRequired`. With `observe_only`,
    verdicts are recorded and nothing is filtered, changed, asked or stopped.
    """
    if not isinstance(name, str):
        raise TypeError('a workflow needs a name, as in @untaken.workflow("support")')
    identities = {"principal": principal, "session": session, "user": user}
    return Workflow(name, None if plan is None else tuple(plan), Rules(policy, ask, observe_only), identities, input)


def resume(
    token: str,
    *,
    granted: bool = False,
    approver: str | None = None,
    expired: bool = False,
    policy: Policy | None = None,
    ask: Ask | None = None,
) -> Block:
    """Goes on with a paused run in a `with` block, in any process, and records the answer.

    Make the call again inside the block. A grant covers one successful call with the same arguments, and after a
    refusal that call raises `Denied`. The token holds no policy, so pass the workflow's again.
    """
    paused, answer = Paused.read(token), Answer(granted, approver, expired)
    return Block(lambda: _Running(paused.resume(answer, Rules(policy, ask))))
