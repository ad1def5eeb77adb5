"""Passes each call of a model through the run's harness."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import ModelMessage, ModelMessagesTypeAdapter, ModelResponse, ModelSettings, RunContext
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.wrapper import WrapperModel

from untaken import Prompt, Reply
from untaken._replay import REPLAYING

from .._exchange import Said, definition
from .._replayed import Changes, refuse_unseen
from .._turn import Turn
from . import _served
from ._harness import AgentHarness

# Used only to put messages in the form of the GenAI conventions.
_CONVENTIONS = InstrumentationSettings(include_content=True)


class RecordedModel(WrapperModel):
    def __init__(self, wrapped: Model, harness: AgentHarness) -> None:
        super().__init__(wrapped)
        self._harness = harness

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        turn, parameters = self._prepared(messages, model_settings, model_request_parameters)

        async def send(changes: Changes) -> ModelResponse:
            history, given = _served.instructed(messages, parameters, changes.instructions)
            return await _served.renamed(self.wrapped, changes.model).request(history, model_settings, given)

        return await turn.atake(send, _reply, partial(_served.response, self.model_name))

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse, None]:
        turn, parameters = self._prepared(messages, model_settings, model_request_parameters)

        async def drained(changes: Changes) -> ModelResponse:
            history, given = _served.instructed(messages, parameters, changes.instructions)
            model = _served.renamed(self.wrapped, changes.model)
            async with model.request_stream(history, model_settings, given, run_context) as stream:
                async for _ in stream:
                    pass
            return stream.get()

        if REPLAYING:
            whole = await turn.atake(drained, _reply, partial(_served.response, self.model_name))
            yield CompletedStreamedResponse(whole, model_request_parameters=parameters, replay_events=True)
            return
        async with turn.aentered(
            lambda: self.wrapped.request_stream(messages, model_settings, parameters, run_context),
            lambda stream: _reply(stream.get()),
        ) as stream:
            yield stream

    def _prepared(
        self, messages: list[ModelMessage], settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> tuple[Turn, ModelRequestParameters]:
        self._harness.hear_refusals(messages)
        # The app runs an external tool itself, later, so nothing here would take a reason out of its call.
        actions = {it.name: it for it in parameters.function_tools if it.kind != "external"}
        external = [it.name for it in parameters.function_tools if it.name not in actions]
        refuse_unseen([*external, *(it.kind for it in parameters.native_tools)])
        offer = self._harness.offer({it.name: self._harness.known(it) for it in parameters.function_tools})
        if offer.changes_tools:
            tools = [
                replace(it, parameters_json_schema=offer.schema(it.parameters_json_schema))
                if it.name in actions
                else it
                for it in parameters.function_tools
                if it.name not in offer.closed
            ]
            parameters = replace(parameters, function_tools=tools)
        answers = {it.name for it in parameters.output_tools}
        return offer.turn(lambda: _prompt(self.model_name, messages, settings or {}, parameters), answers), parameters


def _prompt(model: str, messages: list[ModelMessage], settings: ModelSettings, given: ModelRequestParameters) -> Prompt:
    return Prompt(
        model,
        _CONVENTIONS.messages_to_otel_messages(messages),
        instructions="\n\n".join(part.content for part in given.instruction_parts or ()) or None,
        tools=[definition(it.name, it.description, it.parameters_json_schema) for it in given.tool_defs.values()],
        parameters={key: value for key, value in settings.items() if key != "extra_headers"},
    )


def _reply(response: ModelResponse) -> Said:
    (said,) = _CONVENTIONS.messages_to_otel_messages([response])
    (whole,) = ModelMessagesTypeAdapter.dump_python([response], mode="json")
    usage = response.usage
    counts = Reply(id=response.provider_response_id)
    if usage.has_values():
        counts = replace(
            counts,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_input_tokens=usage.cache_read_tokens,
        )
    return Said(said["parts"], whole, counts)
