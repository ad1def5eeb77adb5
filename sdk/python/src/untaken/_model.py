"""Model calls, in the form of the GenAI conventions."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias, TypeVar

from untaken._boundary import Boundary, cross
from untaken._calling import Caller, awaiting, blocking, finish, original
from untaken._run import in_a_run
from untaken._scope import Scope
from untaken._warnings import warn_once

T = TypeVar("T")
Messages: TypeAlias = str | Sequence[Any]
"""Text, messages with a `role` and text `content`, or messages with the conventions' `parts`."""


@dataclass(frozen=True)
class Prompt:
    """What a model is asked."""

    model: str
    messages: Messages | None = None
    _: KW_ONLY
    instructions: str | Sequence[Mapping[str, Any]] | None = None
    tools: Sequence[Mapping[str, Any]] | None = None
    parameters: Mapping[str, Any] | None = None
    version: str | None = None
    """The version of the prompt's template."""


@dataclass(frozen=True)
class Reply:
    """What a model answered."""

    messages: Messages | None = None
    _: KW_ONLY
    input_tokens: int | None = None
    """Cached ones included."""
    output_tokens: int | None = None
    cached_input_tokens: int | None = None
    reasoning_tokens: int | None = None
    id: str | None = None


def call_model(
    prompt: Prompt, function: Callable[[], T], *, reply: Callable[[T], Reply] | None = None, name: str = "model"
) -> T:
    """Records `function` as a call to a model, and returns its result. `reply` reads messages and usage from that."""
    result: T = finish(run_model(blocking, prompt, function, reply=reply, name=name))
    return result


async def acall_model(
    prompt: Prompt,
    function: Callable[[], Awaitable[T]],
    *,
    reply: Callable[[T], Reply] | None = None,
    name: str = "model",
) -> T:
    """`call_model`, for a function that is async."""
    result: T = await run_model(awaiting, prompt, function, reply=reply, name=name)
    return result


async def run_model(
    caller: Caller,
    prompt: Prompt,
    function: Callable[[], Any],
    *,
    reply: Callable[[Any], Reply] | None = None,
    name: str = "model",
) -> Any:
    async def flow(scope: Scope) -> Any:
        call = ModelCall(scope, prompt, name)
        try:
            with call.inside().current():
                result = await cross(Boundary("model", call.site, prompt), caller, function)
        except BaseException as error:
            call.fail(error)
            raise
        call.close(result, _read(result, reply))
        return result

    return await in_a_run(prompt.model if name == "model" else name, flow)


class ModelCall:
    """For a reply that streams, which no one function call covers: open it, and then `close` or `fail` it."""

    def __init__(self, scope: Scope, prompt: Prompt, name: str = "model") -> None:
        self._scope = scope
        self.site = scope.take_site(name)
        self.step = step = scope.start("model", f"chat {prompt.model}", self.site)
        step.set("gen_ai.operation.name", "chat")
        step.set("gen_ai.request.model", prompt.model)
        step.set("untaken.prompt.version", prompt.version)
        instructions = prompt.instructions
        for key, value in {
            "gen_ai.input.messages": _conventional(prompt.messages, "user"),
            "gen_ai.system_instructions": _parts(instructions) if isinstance(instructions, str) else instructions,
            "gen_ai.tool.definitions": prompt.tools,
            "untaken.parameters": prompt.parameters,
        }.items():
            if value is not None:
                step.keep(key, value)
        if (decision := scope.decision) is not None:
            decision.state_ref = decision.state_ref or step.id
            decision.model = decision.model or prompt.model

    def inside(self) -> Scope:
        return self._scope.under(self.step, self.site)

    def close(self, output: object, reply: Reply) -> None:
        """`output` is what the reply can be rebuilt from."""
        step = self.step
        step.keep("untaken.output", output)
        if reply.messages is not None:
            step.keep("gen_ai.output.messages", _conventional(reply.messages, "assistant"))
        step.set("gen_ai.response.id", reply.id)
        step.set("gen_ai.usage.input_tokens", reply.input_tokens)
        step.set("gen_ai.usage.output_tokens", reply.output_tokens)
        step.set("gen_ai.usage.cache_read.input_tokens", reply.cached_input_tokens)
        step.set("gen_ai.usage.reasoning.output_tokens", reply.reasoning_tokens)
        step.end()

    def fail(self, error: BaseException) -> None:
        self.step.fail(original(error))
        self.step.end()


def _read(result: object, reply: Callable[[Any], Reply] | None) -> Reply:
    if reply is None:
        return result if isinstance(result, Reply) else Reply(result if isinstance(result, str) else None)
    try:
        if isinstance(read := reply(result), Reply):
            return read
        problem = f"returned {type(read).__name__}, not a Reply"
    except Exception as error:
        problem = f"raised {type(error).__name__}"
    warn_once(f"a model call's `reply` {problem}, so its messages and usage are not recorded.")
    return Reply()


def _conventional(messages: Messages | None, role: str) -> object:
    if isinstance(messages, str):
        return [{"role": role, "parts": _parts(messages)}]
    return [_with_parts(message) for message in messages] if isinstance(messages, (list, tuple)) else messages


def _with_parts(message: object) -> object:
    if isinstance(message, dict) and message.keys() == {"role", "content"} and isinstance(message["content"], str):
        return {"role": message["role"], "parts": _parts(message["content"])}
    return message


def _parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "content": text}]
