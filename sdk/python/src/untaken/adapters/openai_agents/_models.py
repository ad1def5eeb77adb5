"""Passes each call of a model through the adapter's run."""

import inspect
from collections.abc import AsyncIterator, Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from agents import FunctionTool, Handoff, Model, ModelResponse, ModelSettings
from agents.items import TResponseStreamEvent
from agents.run_internal import run_loop

from untaken import Prompt
from untaken._model import without_system_messages
from untaken._replay.edits import PromptEdits
from untaken._serialization import Json

from .._apis import RESPONSES
from .._conversation_state import record_initial_state
from .._generators import aisolate_context
from .._intercept import IncompatibleFramework, intercept, require_attributes
from .._messages import ModelOutput, dump_models, function_definition
from .._model_replay import ModelOverrides, refuse_hosted_conversation, refuse_unchecked_tools, stop_as_unsupported
from .._model_turn import ModelTurn
from .._tool_definitions import ToolOffer
from . import _session, _stored_replies
from ._adapter_run import AgentsRun, ToolOrHandoff, name_of, schema_of, tool_info_of

_SIGNATURE = inspect.signature(Model.get_response)
_READ_PARAMETERS = {"system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs"}


def install() -> None:
    missing = sorted(_READ_PARAMETERS - _SIGNATURE.parameters.keys())
    if missing:
        raise IncompatibleFramework(f"Model.get_response does not take `{missing[0]}`")
    require_attributes(ModelSettings, "tool_choice", "to_traceable_dict")
    intercept(run_loop, "get_model", AgentsRun.current, _get_model)


def _get_model(adapter_run: AgentsRun, get_model: Callable[..., Model], *args: Any, **kwargs: Any) -> "_RecordedModel":
    return _RecordedModel(adapter_run, get_model(*args, **kwargs))


class _RecordedModel:
    """Wraps a model. It does not subclass `Model`, whose default attributes would hide those of the real model."""

    def __init__(self, adapter_run: AgentsRun, model: Model) -> None:
        self._adapter_run = adapter_run
        self._model = model

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        call = _SIGNATURE.bind(self, *args, **kwargs)
        turn = self._start_turn(call.arguments)
        send = partial(self._send, "get_response", call)
        restore = partial(_stored_replies.restore_response, _model_name(self._model))
        return await turn.acall(send, _read_reply, restore)

    def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[TResponseStreamEvent]:
        call = _SIGNATURE.bind(self, *args, **kwargs)
        turn = self._start_turn(call.arguments)
        send = partial(self._send, "stream_response", call)
        restore = partial(_stored_replies.restore_events, _model_name(self._model))
        return aisolate_context(turn.astream(send, _read_streamed_reply, restore))

    def _send(self, method: str, call: inspect.BoundArguments, overrides: ModelOverrides) -> Any:
        arguments = call.arguments
        refuse_hosted_conversation(arguments.get("conversation_id"))
        if overrides.instructions is not None:
            arguments["system_instructions"] = overrides.instructions or None
            if not isinstance(arguments["input"], str):
                arguments["input"] = without_system_messages(arguments["input"])
        if overrides.edits:
            _apply_edits(overrides.edits, arguments)
        model = self._model if overrides.model is None else _with_model_name(self._model, overrides.model)
        return getattr(model, method)(*call.args[1:], **call.kwargs)

    def _start_turn(self, arguments: Json) -> ModelTurn:
        """Starts the turn, and changes `arguments` in place to what the model should be offered."""
        refuse_unchecked_tools(tool.name for tool in arguments["tools"] if not isinstance(tool, FunctionTool))
        self._record_session_history(arguments["input"])

        tool_infos = {}
        for tool in (*arguments["tools"], *arguments["handoffs"]):
            if isinstance(tool, FunctionTool | Handoff):
                tool_infos[name_of(tool)] = tool_info_of(tool)
        decision = self._adapter_run.start_decision(tool_infos)

        offer = decision.offer
        if offer.changes_tools:
            arguments["tools"] = _apply_offer(arguments["tools"], offer)
            arguments["handoffs"] = _apply_offer(arguments["handoffs"], offer)
            has_tools = bool(arguments["tools"] or arguments["handoffs"])
            arguments["model_settings"] = _without_impossible_choice(arguments["model_settings"], offer, has_tools)
        return decision.start_turn(lambda: _read_prompt(self._model, arguments))

    def _record_session_history(self, input: object) -> None:
        """At the run's first request, records the items that the session put before the app's own input."""
        new_count = self._adapter_run.new_input_count
        if not new_count:
            return
        self._adapter_run.new_input_count = None
        if isinstance(input, list):
            record_initial_state(_session.STATE_KEY, dump_models(input[:-new_count]))


def _apply_edits(edits: PromptEdits, arguments: Json) -> None:
    request = {
        "instructions": arguments["system_instructions"],
        "input": dump_models(arguments["input"]),
        "tools": [_to_genai_definition(tool) for tool in (*arguments["tools"], *arguments["handoffs"])],
    }
    edited = edits.apply(request)
    arguments["system_instructions"] = edited["instructions"]
    arguments["input"] = edited["input"]
    descriptions = {tool["name"]: tool["description"] for tool in edited["tools"]}
    for key in ("tools", "handoffs"):
        arguments[key] = [_with_description(tool, descriptions[name_of(tool)]) for tool in arguments[key]]


def _with_description(tool: ToolOrHandoff, description: str) -> ToolOrHandoff:
    changed = copy(tool)
    setattr(changed, "description" if isinstance(tool, FunctionTool) else "tool_description", description)
    return changed


def _model_name(model: Model) -> str:
    return str(getattr(model, "model", type(model).__name__))


def _with_model_name(model: Model, name: str) -> Model:
    if not isinstance(getattr(model, "model", None), str):
        stop_as_unsupported(f"{type(model).__name__} has no model's name to swap")
    other = copy(model)
    other.model = name  # type: ignore[attr-defined]
    return other


def _read_prompt(model: Model, arguments: Json) -> Prompt:
    output = arguments["output_schema"]
    return Prompt(
        _model_name(model),
        RESPONSES.read_messages(dump_models(arguments["input"])),
        instructions=arguments["system_instructions"],
        tools=[_to_genai_definition(tool) for tool in (*arguments["tools"], *arguments["handoffs"])],
        parameters={
            **arguments["model_settings"].to_traceable_dict(),
            "output_schema": output.json_schema() if output and not output.is_plain_text() else None,
            "prompt": arguments.get("prompt"),
        },
    )


def _apply_offer(tools: Sequence[Any], offer: ToolOffer) -> list[Any]:
    offered = []
    for tool in tools:
        if not isinstance(tool, FunctionTool | Handoff):
            offered.append(tool)
        elif name_of(tool) not in offer.closed:
            offered.append(_with_schema(tool, offer.schema_to_send(schema_of(tool))))
    return offered


def _with_schema(tool: ToolOrHandoff, schema: Json) -> ToolOrHandoff:
    changed = copy(tool)
    setattr(changed, "params_json_schema" if isinstance(tool, FunctionTool) else "input_json_schema", schema)
    return changed


def _without_impossible_choice(settings: ModelSettings, offer: ToolOffer, has_tools: bool) -> ModelSettings:
    """Removes a `tool_choice` that names a closed tool, or that applies to tools when all of them are closed."""
    choice = settings.tool_choice
    if not isinstance(choice, str) or not offer.closed:
        return settings
    if choice in offer.closed or not has_tools:
        return replace(settings, tool_choice=None)
    return settings


def _to_genai_definition(tool: Any) -> Json:
    if isinstance(tool, FunctionTool | Handoff):
        description = tool.description if isinstance(tool, FunctionTool) else tool.tool_description
        return function_definition(name_of(tool), description, schema_of(tool))
    return {"type": tool.name}


def _read_reply(response: ModelResponse) -> ModelOutput:
    usage = None
    if response.usage.total_tokens:
        usage = dump_models(vars(response.usage) | {"request_usage_entries": None})
    return RESPONSES.read_reply({"id": response.response_id, "output": dump_models(response.output), "usage": usage})


def _read_streamed_reply(events: Sequence[TResponseStreamEvent]) -> ModelOutput:
    return RESPONSES.read_reply(RESPONSES.assemble_stream(dump_models(events)))
