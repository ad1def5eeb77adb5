"""Records and replays a call to a model."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from untaken._boundary import AppCode, Boundary, run_boundary
from untaken._credentials import SettingsConverter
from untaken._model import Prompt, Reply, to_genai_instructions, to_genai_messages, without_system_messages
from untaken._replay.client import replay_client
from untaken._replay.deserialization import UNDECLARED, deserialize, return_type, type_hints
from untaken._replay.edits import PromptEdits
from untaken._replay.watched_prompt import WatchedPrompt
from untaken._run import run_step
from untaken._run_context import RunContext
from untaken._serialization import Json, to_json_value
from untaken._sync_async import Caller, call_async, call_sync, run_sync, unwrap_error
from untaken._warnings import warn_once

T = TypeVar("T")

_ReadReply = Callable[[Any], Reply]
_DEFAULT_NAME = "model"


def call_model(
    prompt: Prompt,
    function: Callable[[], T] | Callable[[Prompt], T],
    *,
    reply: Callable[[T], Reply] | None = None,
    name: str = "model",
) -> T:
    """Calls `function`, records it as a call to a model, and returns its result.

    Args:
        prompt: The request that `function` sends.
        function: Makes the request. If it takes an argument it receives the prompt, which lets a replay change the
            model, the instructions, the messages or the tools.
        reply: Reads the messages and the token counts from the result. It is not needed if `function` returns text or
            a `Reply`.
        name: The name of this call within the run.
    """
    result: T = run_sync(_call_and_record(call_sync, prompt, function, reply, name))
    return result


async def acall_model(
    prompt: Prompt,
    function: Callable[[], Awaitable[T]] | Callable[[Prompt], Awaitable[T]],
    *,
    reply: Callable[[T], Reply] | None = None,
    name: str = "model",
) -> T:
    """The async form of `call_model`. It takes the same arguments, and awaits the result of `function`."""
    result: T = await _call_and_record(call_async, prompt, function, reply, name)
    return result


async def _call_and_record(
    caller: Caller, prompt: Prompt, function: Callable[..., Any], read_reply: _ReadReply | None, name: str
) -> Any:
    async def call_in_run(run_context: RunContext) -> Any:
        model_call = OpenModelCall(run_context, prompt, name)
        try:
            with model_call.inner_context().activate():
                app_code = partial(function, prompt) if _takes_prompt(function) else function
                boundary = _AppModelBoundary(model_call.site, prompt, function, read_reply)
                result = await run_boundary(boundary, caller, app_code)
        except BaseException as error:
            model_call.end_with_error(error)
            raise
        model_call.end(result, _reply_from_result(result, read_reply))
        return result

    name_outside_workflow = prompt.model if name == _DEFAULT_NAME else name
    return await run_step(name_outside_workflow, call_in_run)


class OpenModelCall:
    """The record of one call to a model. Creating it starts its span, and `end` or `end_with_error` ends the span.

    The two steps are separate because a streamed reply outlasts the function call that requested it.
    """

    def __init__(self, run_context: RunContext, prompt: Prompt, name: str = _DEFAULT_NAME) -> None:
        self._run_context = run_context
        self.site = run_context.allocate_site(name)
        self._recorder = run_context.start_span("model", f"chat {prompt.model}", self.site)
        self._record_prompt(prompt)

        decision = run_context.decision
        if decision is not None:
            decision.state_ref = decision.state_ref or self._recorder.span_id
            decision.model = decision.model or prompt.model

    def inner_context(self) -> RunContext:
        """The context for the code that makes the request."""
        return self._run_context.nested(self._recorder, self.site)

    def end(self, output: object, reply: Reply) -> None:
        """`output` is the result as the app or its framework received it, which a replay returns again."""
        recorder = self._recorder
        recorder.set_payload_json("untaken.output", output)
        if reply.messages is not None:
            recorder.set_payload_json("gen_ai.output.messages", to_genai_messages(reply.messages, "assistant"))
        recorder.set_attribute("gen_ai.response.id", reply.id)
        recorder.set_attribute("gen_ai.usage.input_tokens", reply.input_tokens)
        recorder.set_attribute("gen_ai.usage.output_tokens", reply.output_tokens)
        recorder.set_attribute("gen_ai.usage.cache_read.input_tokens", reply.cached_input_tokens)
        recorder.set_attribute("gen_ai.usage.reasoning.output_tokens", reply.reasoning_tokens)
        recorder.end()

    def end_with_error(self, error: BaseException) -> None:
        self._recorder.mark_failed(unwrap_error(error))
        self._recorder.end()

    def _record_prompt(self, prompt: Prompt) -> None:
        recorder = self._recorder
        recorder.set_attribute("gen_ai.operation.name", "chat")
        recorder.set_attribute("gen_ai.request.model", prompt.model)
        recorder.set_attribute("untaken.prompt.version", prompt.version)
        payload = {
            "gen_ai.input.messages": to_genai_messages(prompt.messages, "user"),
            "gen_ai.system_instructions": to_genai_instructions(prompt.instructions),
        }
        for key, value in payload.items():
            if value is not None:
                recorder.set_payload_json(key, value)
        settings = {"gen_ai.tool.definitions": prompt.tools, "untaken.parameters": prompt.parameters}
        for key, value in settings.items():
            if value is not None:
                recorder.set_payload_json(key, value, SettingsConverter())


class ModelBoundary(Boundary):
    """The base of the boundaries for `call_model` and for the adapters, which ask the engine the same question."""

    kind = "model"

    def __init__(self, site: str, prompt: Prompt) -> None:
        super().__init__(site)
        self.prompt = prompt
        self.edits = PromptEdits()

    def report_live(self) -> Json:
        return {"edits_applied": self.edits.applied_count} if self.edits else {}

    def question(self) -> Json:
        prompt = self.prompt
        return {
            "model": to_json_value(prompt.model),
            "instructions": to_json_value(to_genai_instructions(prompt.instructions)),
            "messages": to_json_value(to_genai_messages(prompt.messages, "user")),
            "tools": SettingsConverter().convert(prompt.tools),
            "parameters": SettingsConverter().convert(prompt.parameters),
        }


class _AppModelBoundary(ModelBoundary):
    """A call that the app makes through `call_model`."""

    def __init__(self, site: str, prompt: Prompt, function: Callable[..., Any], read_reply: _ReadReply | None) -> None:
        super().__init__(site, prompt)
        self._function = function
        self._read_reply = read_reply
        self._edited_prompt: WatchedPrompt | None = None

    def decode_value(self, answer: Json) -> Any:
        result_type = self._result_type()
        value = answer["value"]
        messages = answer.get("messages")
        if value is None and messages:
            return self._result_from_messages(messages, result_type)
        if result_type is UNDECLARED and _has_reply_fields(value):
            result_type = Reply
        return deserialize(value, result_type)

    def prepare_live(self, answer: Json, app_code: AppCode) -> AppCode:
        changes = {key: answer[key] for key in ("model", "instructions") if key in answer}
        self.edits = PromptEdits(answer.get("edits", ()))
        if not changes and not self.edits:
            return app_code
        if not _takes_prompt(self._function):
            why = "call_model's function must take the prompt, for a replay to change that"
            replay_client.stop_as_unsupported(self.site, why)
        prompt = replace(self.prompt, **changes)
        if "instructions" in changes and isinstance(prompt.messages, (list, tuple)):
            prompt = replace(prompt, messages=without_system_messages(prompt.messages))
        if self.edits:
            prompt = self._edited_prompt = WatchedPrompt.edit(prompt, self.edits)
        return partial(self._function, prompt)

    def report_live(self) -> Json:
        if self._edited_prompt is not None and self._edited_prompt.unread_changes:
            return {"edits_applied": 0}
        return super().report_live()

    def encode_value(self, value: Any) -> Json:
        json_value = to_json_value(value)
        reply = _reply_from_result(value, self._read_reply)
        return {"value": json_value, "messages": to_json_value(to_genai_messages(reply.messages, "assistant"))}

    def _result_type(self) -> Any:
        """The function's return annotation, or else the annotation of the parameter that `reply` takes."""
        result_type = return_type(self._function)
        if result_type is not UNDECLARED or self._read_reply is None:
            return result_type
        for name, annotation in type_hints(self._read_reply).items():
            if name != "return":
                return annotation
        return UNDECLARED

    def _result_from_messages(self, messages: list[Json], result_type: Any) -> Reply | str:
        """Builds the function's result when the engine has only messages, as for a substituted reply."""
        if result_type is Reply:
            return Reply(messages)
        parts = [part for message in messages for part in message["parts"]]
        if result_type not in (str, UNDECLARED) or any(part["type"] != "text" for part in parts):
            why = "a reply can be made up only for a function that returns text or a Reply"
            replay_client.stop_as_unsupported(self.site, why)
        return "".join(part["content"] for part in parts)


def _has_reply_fields(value: object) -> bool:
    return isinstance(value, dict) and value.keys() == vars(Reply()).keys()


def _takes_prompt(function: Callable[..., Any]) -> bool:
    """True if the function cannot be called without arguments."""
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    except ValueError:  # Some built-in functions have no signature.
        return False
    return False


def _reply_from_result(result: object, read_reply: _ReadReply | None) -> Reply:
    if read_reply is None:
        if isinstance(result, Reply):
            return result
        return Reply(result) if isinstance(result, str) else Reply()

    try:
        reply = read_reply(result)
        if isinstance(reply, Reply):
            return reply
        problem = f"returned {type(reply).__name__}, not a Reply"
    except Exception as error:
        problem = f"raised {type(error).__name__}"
    warn_once(f"a model call's `reply` {problem}, so its messages and usage are not recorded.")
    return Reply()
