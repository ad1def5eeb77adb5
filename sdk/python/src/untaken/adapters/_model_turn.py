"""Records one call of a model, inside the decision that the model makes among its tools."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Container, Generator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from untaken._agent_state import DecisionRef
from untaken._boundary import run_boundary
from untaken._declaration import Tool, tool_as_candidate
from untaken._model import Prompt, Reply
from untaken._model_call import OpenModelCall
from untaken._open_decision import OpenDecision
from untaken._policy.rules import find_closing_constraint
from untaken._replay import REPLAYING
from untaken._replay.client import effective_policy
from untaken._run_context import RunContext
from untaken._serialization import Json, to_json_value
from untaken._sync_async import Caller, call_async, call_sync, run_sync
from untaken._verdict import Verdict
from untaken._warnings import warn_once

from . import _hosted_tools
from ._messages import ModelOutput
from ._model_replay import AdapterModelBoundary, ModelOverrides, StoredReply
from ._tool_definitions import ToolOffer

T = TypeVar("T")

Send = Callable[[ModelOverrides], T]
"""Makes the request to the model."""
Read = Callable[[T], ModelOutput]
"""Reads what `Send` returned."""
Restore = Callable[[StoredReply], T]
"""Under replay, returns a stored reply in the form that `Send` would have."""

_DECISION_NAME = "choose_tool"
_in_model_call = ContextVar("untaken.adapters.in_model_call", default=False)


def is_in_model_call() -> bool:
    return _in_model_call.get()


def _true_if_in_model_call() -> bool | None:
    return True if is_in_model_call() else None


def verdict_if_closed(run_context: RunContext, tool: Tool) -> Verdict | None:
    """Denies a call to a closed tool. A model may call a tool even though it was not offered."""
    policy = effective_policy(run_context.agent.policy)
    fields = tool_as_candidate(tool).fields
    rejection = find_closing_constraint(policy, _DECISION_NAME, fields) if policy else None
    if rejection is not None:
        check = dict(rejection.constraint or {})
    elif fields.get("available") is False:
        check = {"name": "unavailable", "field": "available", "equals": True, "actual": False}
    else:
        return None
    check["outcome"] = "deny"
    return Verdict("deny", version=policy.version if policy else None, checks=(check,))


class ToolDecision:
    """The model's choice among the tools of one request. For a request without tools, no decision is recorded."""

    def __init__(
        self,
        run_context: RunContext,
        tools: Sequence[Tool],
        *,
        asks_for_reason: bool,
        prompt_version: str | None,
        decisions_by_call_id: dict[str, DecisionRef],
    ) -> None:
        self._run_context = run_context
        self._prompt_version = prompt_version
        self._decisions_by_call_id = decisions_by_call_id
        self._decision: OpenDecision | None = None
        names = {tool.name for tool in tools}
        closed: set[str] = set()
        if tools:
            candidates = [tool_as_candidate(tool) for tool in tools]
            self._decision = OpenDecision(run_context, _DECISION_NAME, candidates, picker="model")
            self._decision.apply_constraints()
            self._run_context = self._decision.inner_context()
            closed = names - {candidate.name for candidate in self._decision.eligible}
        self.offer = ToolOffer(names, closed, asks_for_reason)

    def start_turn(self, read_prompt: Callable[[], Prompt], output_tools: Container[str] = ()) -> "ModelTurn":
        """`output_tools` are the tools that the framework adds to get a structured answer from the model."""
        prompt = _read_or_warn("request", read_prompt) or Prompt("unknown")
        prompt = replace(prompt, version=self._prompt_version)
        return ModelTurn(self, OpenModelCall(self._run_context, prompt), prompt, output_tools)

    def end(self, output: ModelOutput) -> None:
        if self._decision is None:
            return
        self._decision.end(call["name"] for call in output.tool_calls)
        for call in output.tool_calls:
            if call.get("id"):
                self._decisions_by_call_id[call["id"]] = self._decision.ref

    def end_with_error(self, error: BaseException) -> None:
        if self._decision is not None:
            self._decision.end_with_error(error)


class ModelTurn:
    """One request to a model and its reply.

    Under replay a live stream is read to its end before any of it is passed on, because the sandbox allows connections
    only inside the boundary.
    """

    def __init__(
        self, decision: ToolDecision, model_call: OpenModelCall, prompt: Prompt, output_tools: Container[str]
    ) -> None:
        self._decision = decision
        self._model_call = model_call
        self._prompt = prompt
        self._output_tools = output_tools
        self._has_ended = False

    def call(self, send: Send[T], read: Read[T], restore: Restore[T]) -> T:
        reply: T = run_sync(self.send_request(call_sync, send, read, restore))
        self.end(lambda: read(reply))
        return reply

    async def acall(self, send: Send[Awaitable[T]], read: Read[T], restore: Restore[T | Awaitable[T]]) -> T:
        reply: T = await self.send_request(call_async, send, read, restore)
        self.end(lambda: read(reply))
        return reply

    def stream(
        self, send: Send[Iterator[T]], read: Read[Sequence[T]], restore: Restore[Iterator[T]]
    ) -> Generator[T, None, None]:
        """Yields the reply's items. Wrap this in `isolate_context`, since the model call stays current between them."""
        if REPLAYING:
            yield from self.call(lambda overrides: list(send(overrides)), read, lambda stored: list(restore(stored)))
            return
        items: list[T] = []
        with self.end_after_stream(lambda: read(items)), self._activate():
            for item in send(ModelOverrides()):
                items.append(item)
                yield item

    async def astream(
        self, send: Send[AsyncIterator[T]], read: Read[Sequence[T]], restore: Restore[AsyncIterator[T]]
    ) -> AsyncGenerator[T, None]:
        if REPLAYING:
            all_items = await self.acall(
                lambda overrides: _collect(send(overrides)), read, lambda stored: _collect(restore(stored))
            )
            for item in all_items:
                yield item
            return
        items: list[T] = []
        with self.end_after_stream(lambda: read(items)), self._activate():
            stream = send(ModelOverrides())
            try:
                async for item in stream:
                    items.append(item)
                    yield item
            finally:
                if hasattr(stream, "aclose"):
                    await stream.aclose()

    @asynccontextmanager
    async def open_stream(
        self, send: Callable[[], AbstractAsyncContextManager[T]], read: Read[T]
    ) -> AsyncGenerator[T, None]:
        """For a stream that is a context manager. It does not ask the engine, so it must not be used under replay."""
        async with AsyncExitStack() as stack:
            with self._activate_and_record_failure():
                stream = await stack.enter_async_context(send())
            with self.end_after_stream(lambda: read(stream)):
                yield stream

    async def send_request(self, caller: Caller, send: Send[Any], read: Read[Any], restore: Restore[Any]) -> Any:
        """Gets the reply and leaves the turn open, so the caller must call `end`."""

        def encode_reply(reply: object) -> Json:
            output = _read_output(lambda: read(reply))
            messages = output.to_messages(self._output_tools)
            return {"value": to_json_value(output.native_reply), "messages": to_json_value(messages)}

        if REPLAYING:
            _hosted_tools.install(_true_if_in_model_call)
        with self._activate_and_record_failure():
            boundary = AdapterModelBoundary(self._model_call.site, self._prompt, send, encode_reply)
            reply = await run_boundary(boundary, caller, partial(send, ModelOverrides()))
            if isinstance(reply, StoredReply):
                return await caller(partial(restore, reply))
            return reply

    @contextmanager
    def end_after_stream(self, read: Callable[[], ModelOutput]) -> Iterator[None]:
        """Ends the turn when the block ends. For an abandoned stream, it records what had arrived."""
        try:
            yield
        except Exception as error:
            self._end_with_error(error)
            raise
        finally:
            self.end(read)

    def end(self, read: Callable[[], ModelOutput]) -> None:
        """Records the reply, and ends the model call and its decision. Later calls do nothing."""
        if self._has_ended:
            return
        self._has_ended = True
        output = _read_output(read)
        reply = replace(output.usage or Reply(), messages=output.to_messages(self._output_tools))
        self._model_call.end(output.native_reply, reply)
        self._decision.end(output)

    def _end_with_error(self, error: BaseException) -> None:
        if self._has_ended:
            return
        self._has_ended = True
        self._model_call.end_with_error(error)
        self._decision.end_with_error(error)

    @contextmanager
    def _activate_and_record_failure(self) -> Iterator[None]:
        try:
            with self._activate():
                yield
        except BaseException as error:
            self._end_with_error(error)
            raise

    @contextmanager
    def _activate(self) -> Iterator[None]:
        token = _in_model_call.set(True)
        try:
            with self._model_call.inner_context().activate():
                yield
        finally:
            _in_model_call.reset(token)


async def _collect(items: AsyncIterator[T]) -> list[T]:
    return [item async for item in items]


def _read_output(read: Callable[[], ModelOutput]) -> ModelOutput:
    return _read_or_warn("reply", read) or ModelOutput(parts=[], native_reply=None)


def _read_or_warn(description: str, read: Callable[[], T]) -> T | None:
    """Returns `read()`, or warns and returns `None` if it raises. An unknown format must not fail the agent's call."""
    try:
        return read()
    except Exception as error:
        warn_once(f"a model's {description} could not be read ({type(error).__name__}), so it is not recorded.")
        return None
