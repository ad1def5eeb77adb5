"""Passes each call of a model through the adapter's run."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import ModelMessage, ModelMessagesTypeAdapter, ModelResponse, ModelSettings, RunContext, ToolDefinition
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ToolOrOutput

from untaken import Prompt, Reply
from untaken._replay import REPLAYING

from .._messages import ModelOutput, function_definition
from .._model_replay import ModelOverrides, refuse_unchecked_tools
from .._model_turn import ModelTurn
from .._tool_definitions import ToolOffer
from ._adapter_run import PydanticAIRun
from ._overrides import override_request, with_model_name
from ._stored_replies import restore_response

# Used only to put messages in the form of the GenAI conventions.
_CONVENTIONS = InstrumentationSettings(include_content=True)


class RecordedModel(WrapperModel):
    def __init__(self, wrapped: Model, adapter_run: PydanticAIRun) -> None:
        super().__init__(wrapped)
        self._adapter_run = adapter_run

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        turn, model_settings, parameters = self._prepare_request(messages, model_settings, model_request_parameters)

        async def send(overrides: ModelOverrides) -> ModelResponse:
            history, request_parameters = override_request(messages, parameters, overrides)
            model = with_model_name(self.wrapped, overrides.model)
            return await model.request(history, model_settings, request_parameters)

        return await turn.acall(send, _read_reply, partial(restore_response, self.model_name))

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse, None]:
        turn, model_settings, parameters = self._prepare_request(messages, model_settings, model_request_parameters)

        async def send_and_drain(overrides: ModelOverrides) -> ModelResponse:
            history, request_parameters = override_request(messages, parameters, overrides)
            model = with_model_name(self.wrapped, overrides.model)
            async with model.request_stream(history, model_settings, request_parameters, run_context) as stream:
                async for _ in stream:
                    pass
            return stream.get()

        if REPLAYING:
            native_reply = await turn.acall(send_and_drain, _read_reply, partial(restore_response, self.model_name))
            yield CompletedStreamedResponse(native_reply, model_request_parameters=parameters, replay_events=True)
            return
        async with turn.open_stream(
            lambda: self.wrapped.request_stream(messages, model_settings, parameters, run_context),
            lambda stream: _read_reply(stream.get()),
        ) as stream:
            yield stream

    def _prepare_request(
        self, messages: list[ModelMessage], settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> tuple[ModelTurn, ModelSettings | None, ModelRequestParameters]:
        self._adapter_run.record_refusals(messages)
        external_tools = [tool.name for tool in parameters.function_tools if tool.kind == "external"]
        hosted_tools = [tool.kind for tool in parameters.native_tools]
        refuse_unchecked_tools([*external_tools, *hosted_tools])

        tool_infos = {tool.name: self._adapter_run.tool_info(tool) for tool in parameters.function_tools}
        decision = self._adapter_run.start_decision(tool_infos)
        offer = decision.offer
        if offer.changes_tools:
            parameters = replace(parameters, function_tools=_apply_offer(parameters.function_tools, offer))
        if settings and offer.closed:
            settings = _without_closed(settings, offer.closed, has_tools=bool(parameters.tool_defs))
        output_tools = {tool.name for tool in parameters.output_tools}
        turn = decision.start_turn(
            lambda: _read_prompt(self.model_name, messages, settings or {}, parameters), output_tools
        )
        return turn, settings, parameters


def _apply_offer(tools: list[ToolDefinition], offer: ToolOffer) -> list[ToolDefinition]:
    offered = []
    for tool in tools:
        if tool.name in offer.closed:
            continue
        # The app runs an external tool itself, so the adapter would have no chance to remove a reason from its call.
        if tool.kind != "external":
            tool = replace(tool, parameters_json_schema=offer.schema_to_send(tool.parameters_json_schema))
        offered.append(tool)
    return offered


def _without_closed(settings: ModelSettings, closed: set[str], *, has_tools: bool) -> ModelSettings:
    """Removes the closed tools from `tool_choice`, because Pydantic AI rejects one that is not offered."""
    choice = settings.get("tool_choice")
    if isinstance(choice, ToolOrOutput):
        open_tools = [tool for tool in choice.function_tools if tool not in closed]
        return {**settings, "tool_choice": ToolOrOutput(open_tools)}
    if isinstance(choice, list):
        open_tools = [tool for tool in choice if tool not in closed]
        return {**settings, "tool_choice": open_tools or "none"}
    if choice == "required" and not has_tools:
        return {**settings, "tool_choice": "none"}
    return settings


def _read_prompt(
    model: str, messages: list[ModelMessage], settings: ModelSettings, request_parameters: ModelRequestParameters
) -> Prompt:
    return Prompt(
        model,
        _CONVENTIONS.messages_to_otel_messages(messages),
        instructions="\n\n".join(part.content for part in request_parameters.instruction_parts or ()) or None,
        tools=[
            function_definition(tool.name, tool.description, tool.parameters_json_schema)
            for tool in request_parameters.tool_defs.values()
        ],
        parameters={key: value for key, value in settings.items() if key != "extra_headers"},
    )


def _read_reply(response: ModelResponse) -> ModelOutput:
    (message,) = _CONVENTIONS.messages_to_otel_messages([response])
    (native_reply,) = ModelMessagesTypeAdapter.dump_python([response], mode="json")
    usage = response.usage
    counts = Reply(id=response.provider_response_id)
    if usage.has_values():
        counts = replace(
            counts,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_input_tokens=usage.cache_read_tokens,
        )
    return ModelOutput(message["parts"], native_reply, counts)
