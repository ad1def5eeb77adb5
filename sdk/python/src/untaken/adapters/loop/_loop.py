"""The public interface for a plain loop: `instrument`, and the `Loop` that runs the model's tool calls."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from typing_extensions import Unpack

from untaken import Answer
from untaken._serialization import Json

from .._compatibility import try_install
from .._messages import dump_models, result_to_text
from .._options import Options, validate_options
from .._proposed_call import ProposedCall, ResultCodec, ToolOutcome
from . import _clients, _parsing, _runners
from ._adapter_run import Function, LoopRun

_RESULT_CODEC = ResultCodec[Any](read=ToolOutcome, from_denial=str, from_replayed_value=lambda value: value)


@contextmanager
def instrument(
    functions: Iterable[Function] | Mapping[str, Function],
    /,
    *,
    input: object = None,
    resume: tuple[str, Answer] | None = None,
    **options: Unpack[Options],
) -> Iterator["Loop"]:
    """Records the block as a run, with each request that an OpenAI or Anthropic client makes in it.

    Run each tool call of the model's replies through `Loop.call`. `untaken.adapters.Options` describes the options.

    Args:
        functions: The tools that `Loop.call` runs.
        input: What the run started with.
        resume: To continue a paused run, the token of its `ApprovalRequired` and the answer.
    """
    token = resume[0] if resume else None
    answer = resume[1] if resume else None
    adapter_run = LoopRun(validate_options(options), _functions_by_name(functions), answer)
    # Even if the client's requests cannot be intercepted, `Loop.call` still runs and records each call.
    try_install("openai or anthropic", _install, options)
    with adapter_run.open(name=None, input=input, session=None, token=token):
        try:
            yield Loop(adapter_run)
        finally:
            for recorder in adapter_run.stream_recorders:
                recorder.end()


def _install() -> None:
    _clients.install()
    _parsing.install()
    _runners.install()


def _functions_by_name(functions: Iterable[Function] | Mapping[str, Function]) -> dict[str, Function]:
    if isinstance(functions, Mapping):
        return {name: _unwrap_beta_tool(function) for name, function in functions.items()}
    return {_name_of(function): _unwrap_beta_tool(function) for function in functions}


def _name_of(function: Any) -> str:
    name: str = getattr(function, "__name__", None) or function.name
    return name


def _unwrap_beta_tool(function: Any) -> Function:
    """Returns the function inside a tool from Anthropic's `beta_tool`. Any other function is returned unchanged."""
    unwrapped: Function = function.func if hasattr(function, "input_schema") and hasattr(function, "func") else function
    return unwrapped


class _ParsedCall(NamedTuple):
    """A tool call, and the format in which the same API expects its result."""

    proposed_call: ProposedCall
    result_fields: Json
    result_key: str

    def format_result(self, result: object) -> Json:
        return {**self.result_fields, self.result_key: result_to_text(result)}


class Loop:
    """Runs the tool calls in a model's replies. `instrument` gives it to the `with` block."""

    def __init__(self, adapter_run: LoopRun) -> None:
        self._adapter_run = adapter_run

    def call(self, tool_call: object) -> Any:
        """Checks and runs a call from a model's reply, and returns its result in the form that the same API takes.

        A denial is returned as the result. A call that has to wait for an approval raises `ApprovalRequired`.
        """
        parsed = self._parse(tool_call)
        function = self._adapter_run.function_for(parsed.proposed_call)
        result = self._adapter_run.run_tool(
            parsed.proposed_call, lambda authorized: function(**authorized), _RESULT_CODEC
        )
        return parsed.format_result(result)

    async def acall(self, tool_call: object) -> Any:
        """The async form of `call`. The tool's function may be sync or async."""
        parsed = self._parse(tool_call)
        function = self._adapter_run.function_for(parsed.proposed_call)

        async def execute(authorized: Json) -> object:
            result = function(**authorized)
            return await result if inspect.isawaitable(result) else result

        return parsed.format_result(await self._adapter_run.arun_tool(parsed.proposed_call, execute, _RESULT_CODEC))

    def _parse(self, tool_call: object) -> _ParsedCall:
        adapter_run = self._adapter_run
        match dump_models(tool_call):
            case {"id": call_id, "function": {"name": name, "arguments": arguments}}:  # Chat completions
                call = adapter_run.to_proposed_call(call_id, name, arguments)
                return _ParsedCall(call, {"role": "tool", "tool_call_id": call_id}, "content")
            case {"id": call_id, "custom": {"name": name, "input": text}}:  # Chat completions, custom tool
                call = adapter_run.free_text_call(call_id, name, text)
                return _ParsedCall(call, {"role": "tool", "tool_call_id": call_id}, "content")
            case {"call_id": call_id, "name": name, "arguments": arguments}:  # Responses
                call = adapter_run.to_proposed_call(call_id, name, arguments)
                return _ParsedCall(call, {"type": "function_call_output", "call_id": call_id}, "output")
            case {"call_id": call_id, "name": name, "input": text}:  # Responses, custom tool
                call = adapter_run.free_text_call(call_id, name, text)
                return _ParsedCall(call, {"type": "custom_tool_call_output", "call_id": call_id}, "output")
            case {"id": call_id, "name": name, "input": arguments}:  # Anthropic
                call = adapter_run.to_proposed_call(call_id, name, arguments)
                return _ParsedCall(call, {"type": "tool_result", "tool_use_id": call_id}, "content")
            case _:
                raise TypeError(f"expected a tool call from a model's reply, got {type(tool_call).__name__}")
