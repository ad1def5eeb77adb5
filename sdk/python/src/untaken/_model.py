"""Model calls, in the form of the GenAI conventions."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

from untaken._boundary import Boundary, Live, cross, plain
from untaken._calling import Caller, awaiting, blocking, finish, original
from untaken._replay.connection import Json
from untaken._replay.engine import engine
from untaken._replay.rebuilding import UNDECLARED, hints_of, rebuilt, result_type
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
    prompt: Prompt,
    function: Callable[[], T] | Callable[[Prompt], T],
    *,
    reply: Callable[[T], Reply] | None = None,
    name: str = "model",
) -> T:
    """Records `function` as a call to a model, and returns its result. `reply` reads messages and usage from that.

    A function that needs an argument is given the prompt, which lets a replay swap its model or its instructions.
    """
    result: T = finish(run_model(blocking, prompt, function, reply=reply, name=name))
    return result


async def acall_model(
    prompt: Prompt,
    function: Callable[[], Awaitable[T]] | Callable[[Prompt], Awaitable[T]],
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
    function: Callable[..., Any],
    *,
    reply: Callable[[Any], Reply] | None = None,
    name: str = "model",
) -> Any:
    async def flow(scope: Scope) -> Any:
        call = ModelCall(scope, prompt, name)
        try:
            with call.inside().current():
                live = partial(function, prompt) if _takes_prompt(function) else function
                result = await cross(_OwnModel(call.site, prompt, function, reply), caller, live)
        except BaseException as error:
            call.fail(error)
            raise
        call.close(result, _read(result, reply))
        return result

    return await in_a_run(prompt.model if name == "model" else name, flow)


class ModelBoundary(Boundary):
    kind = "model"

    def __init__(self, site: str, prompt: Prompt) -> None:
        super().__init__(site)
        self.prompt = prompt

    def question(self) -> Json:
        prompt, instructions = self.prompt, self.prompt.instructions
        return {
            "model": plain(prompt.model),
            "instructions": plain(_parts(instructions) if isinstance(instructions, str) else instructions),
            "messages": plain(_conventional(prompt.messages, "user")),
            "tools": plain(prompt.tools),
            "parameters": plain(prompt.parameters),
        }


class _OwnModel(ModelBoundary):
    """A call that the app makes through `call_model`."""

    def __init__(
        self, site: str, prompt: Prompt, function: Callable[..., Any], reply: Callable[[Any], Reply] | None
    ) -> None:
        super().__init__(site, prompt)
        self._function, self._reply = function, reply

    def use(self, answer: Json) -> Any:
        hint, messages = result_type(self._function), answer.get("messages")
        if hint is UNDECLARED and self._reply is not None:
            hint = next((it for name, it in hints_of(self._reply).items() if name != "return"), UNDECLARED)
        if (value := answer["value"]) is not None or not messages:
            is_reply = hint is UNDECLARED and isinstance(value, dict) and value.keys() == vars(Reply()).keys()
            return rebuilt(value, Reply if is_reply else hint)
        if hint is Reply:
            return Reply(messages)
        parts = [part for message in messages for part in message["parts"]]
        if hint not in (str, UNDECLARED) or any(part["type"] != "text" for part in parts):
            engine.refuse(self.site, "a reply can be made up only for a function that returns text or a Reply")
        return "".join(part["content"] for part in parts)

    def live(self, answer: Json, live: Live) -> Live:
        changes = {key: answer[key] for key in ("model", "instructions") if key in answer}
        if not changes:
            return live
        if not _takes_prompt(self._function):
            engine.refuse(self.site, "call_model's function must take the prompt, for a replay to change that")
        prompt = replace(self.prompt, **changes)
        if "instructions" in changes and isinstance(prompt.messages, (list, tuple)):
            prompt = replace(prompt, messages=without_instructions(prompt.messages))
        return partial(self._function, prompt)

    def told(self, value: Any) -> Json:
        return {
            "value": plain(value),
            "messages": plain(_conventional(_read(value, self._reply).messages, "assistant")),
        }


def without_instructions(messages: Sequence[Any]) -> list[Any]:
    return [it for it in messages if not (isinstance(it, Mapping) and it.get("role") in ("system", "developer"))]


def _takes_prompt(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    except ValueError:  # Some built-ins have no signature.
        pass
    return False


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
