"""Records an output function as an action if the options or the policy mention it. Any other is ordinary app code.

The public hooks do not say which function of a union is about to run, so this wraps the one place that calls them.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import partial
from typing import Any, NoReturn

from pydantic_ai import ModelRetry, RunContext, _output
from pydantic_ai._function_schema import FunctionSchema

from untaken._declaration import find_declaration
from untaken._replay import REPLAYING
from untaken._serialization import Json
from untaken._shapes import fields_of

from .._intercept import intercept, require_attributes
from .._proposed_call import ProposedCall, ResultCodec, ToolInfo, ToolOutcome
from ._adapter_run import PydanticAIRun

_current_run: ContextVar[PydanticAIRun | None] = ContextVar("untaken.pydantic_ai.outputs", default=None)


def install() -> None:
    require_attributes(FunctionSchema, "function", "call", "validator", "single_arg_name")
    intercept(_output, "execute_output_function", _current_run.get, _execute)


@contextmanager
def checked_by(adapter_run: PydanticAIRun) -> Iterator[None]:
    """Makes this run check output functions. It also enters the run, since a stream's consumer may be outside it."""
    token = _current_run.set(adapter_run)
    try:
        with adapter_run.ensure_active():
            yield
    finally:
        _current_run.reset(token)


def _execute(
    adapter_run: PydanticAIRun,
    execute: Callable[..., Awaitable[Any]],
    function_schema: FunctionSchema,
    *args: Any,
    **kwargs: Any,
) -> Awaitable[Any]:
    guarded: Any = copy(function_schema)
    guarded.call = partial(_call_as_action, adapter_run, function_schema)
    return execute(guarded, *args, **kwargs)


async def _call_as_action(
    adapter_run: PydanticAIRun, schema: FunctionSchema, validated: Json, ctx: RunContext[Any]
) -> Any:
    info = ToolInfo(schema.function)
    declaration = find_declaration(schema.function)
    name = declaration.name if declaration else schema.function.__name__
    # If the function's only parameter is a Pydantic model, the policy tests that model's fields, as the schema does.
    fields = fields_of(validated[schema.single_arg_name]) if schema.single_arg_name else None
    arguments = validated if fields is None else fields
    call = ProposedCall.parse(None, adapter_run.declaration(name, info), arguments, reason_key=None)
    if not adapter_run.has_rules_for(call):
        return await schema.call(validated, ctx)
    if ctx.partial_output:
        # The function is called on each piece of a streamed reply, and a retry only skips that piece.
        if REPLAYING or not await adapter_run.is_allowed_unchanged(call):
            _retry(f"{name} waits for the whole reply.")
        return await schema.call(validated, ctx)

    async def execute(authorized: Json) -> Any:
        if authorized is call.arguments:
            return await schema.call(validated, ctx)
        transformed = schema.validator.validate_python(authorized, context=ctx.validation_context)
        return await schema.call(transformed, ctx)

    codec = ResultCodec(read=ToolOutcome, from_denial=_retry, from_replayed_value=info.deserialize_result)
    return await adapter_run.arun_tool(call, execute, codec)


def _retry(text: str) -> NoReturn:
    raise ModelRetry(text)
