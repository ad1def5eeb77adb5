"""Passes each model call of the OpenAI and Anthropic clients through the adapter's run.

`create`, `parse` and `stream` all end in the client's `request`.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from untaken._replay import REPLAYING
from untaken._serialization import Json
from untaken._sync_async import Caller, call_async, call_sync, run_sync

from .. import _hosted_tools, _reason, _tool_definitions
from .._apis import ANTHROPIC, CHAT, RESPONSES, ProviderApi
from .._intercept import intercept, require_attributes
from .._messages import ModelOutput, dump_models
from .._model_replay import ModelOverrides, refuse_unchecked_tools
from .._model_turn import ModelTurn
from .._proposed_call import ToolInfo
from . import _runners, _stored_replies
from ._adapter_run import LoopRun
from ._stream_recorder import StreamRecorder

_API_BY_PATH = {"/chat/completions": CHAT, "/responses": RESPONSES, "/v1/messages": ANTHROPIC}


def install() -> None:
    for package in _hosted_tools.PACKAGES:
        # An app that has not imported a package has no client from it, and the import is slow.
        if package not in sys.modules:
            continue
        base = sys.modules[package]._base_client
        require_attributes(base.SyncAPIClient, "_prepare_url", "_process_response")
        request_async = partial(_send_and_record, call_async)
        intercept(base.SyncAPIClient, "request", LoopRun.current_outside_model_call, _request)
        intercept(base.AsyncAPIClient, "request", LoopRun.current_outside_model_call, request_async)


def _request(
    adapter_run: LoopRun,
    request: Callable[..., Any],
    client: object,
    cast_to: type,
    options: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    return run_sync(_send_and_record(call_sync, adapter_run, request, client, cast_to, options, *args, **kwargs))


async def _send_and_record(
    caller: Caller,
    adapter_run: LoopRun,
    request: Callable[..., Any],
    client: object,
    cast_to: type,
    options: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    send = partial(request, client, cast_to, options, *args, **kwargs)
    if options.url.startswith("/agents/sessions"):
        _runners.install_for_openai_sessions(adapter_run)
    api = _api_for(options)
    if api is None:
        return await caller(send)
    turn = _start_turn(adapter_run, api, options)
    is_stream = bool(kwargs.get("stream"))

    async def send_async(overrides: ModelOverrides) -> Any:
        if REPLAYING:
            options.json_data = api.apply_overrides(options.json_data, overrides)
            _hosted_tools.refuse_hosted_tools(_hosted_tools.full_body(options))
        result = await caller(send)
        # The body may still be unread, because `with_streaming_response` defers that even for a complete reply.
        if REPLAYING or not is_stream:
            await _stored_replies.read_body(caller, result, is_async=caller is call_async)
        return result

    def send_sync(overrides: ModelOverrides) -> Any:
        return run_sync(send_async(overrides))

    def read(response: Any) -> ModelOutput:
        if is_stream:
            return api.read_reply(api.assemble_stream(_stored_replies.loaded_events(response)))
        return _read_reply(api, response)

    restore = partial(_stored_replies.restore_response, client, cast_to, options, kwargs, api)
    response = await turn.send_request(caller, send_async if caller is call_async else send_sync, read, restore)
    if is_stream:
        adapter_run.stream_recorders.append(StreamRecorder(turn, api, response))
    else:
        turn.end(lambda: _read_reply(api, response))
    return response


def _api_for(options: Any) -> ProviderApi | None:
    if options.method != "post" or not isinstance(options.json_data, Mapping):
        return None
    path = options.url.partition("?")[0]
    return _API_BY_PATH.get(path)


def _start_turn(adapter_run: LoopRun, api: ProviderApi, options: Any) -> ModelTurn:
    options.json_data = _with_iterators_as_lists(options.json_data)
    if REPLAYING:
        refuse_unchecked_tools(_unchecked_tools(_hosted_tools.full_body(options), adapter_run))

    tool_infos = {}
    for tool in options.json_data.get("tools") or ():
        name = _tool_definitions.app_tool_name(tool)
        # A tool that has no function here, such as one that only shapes the answer, is left unchanged.
        if name and name in adapter_run.functions:
            adapter_run.parameters[name] = _reason.own_parameters(_tool_definitions.schema_of(tool))
            tool_infos[name] = ToolInfo(adapter_run.functions[name])

    decision = adapter_run.start_decision(tool_infos)
    options.json_data = _tool_definitions.apply_offer(options.json_data, decision.offer)
    return decision.start_turn(lambda: api.read_request(_hosted_tools.body_to_json(options.json_data)))


def _with_iterators_as_lists(body: Json) -> Json:
    """Turns each iterator into a list, because both the adapter and the client need to read it."""
    return {key: list(value) if isinstance(value, Iterator) else value for key, value in body.items()}


def _unchecked_tools(body: Json, adapter_run: LoopRun) -> Iterator[str]:
    """Yields the names of the tools whose calls would not go through `Loop.call`."""
    # A tool that the model is forced to call is assumed only to shape its answer.
    forced_name = _tool_definitions.name_in(body.get("tool_choice"))
    for tool in _hosted_tools.tools_in(body):
        name = _tool_definitions.app_tool_name(tool)
        if name is None or name not in (*adapter_run.functions, forced_name):
            yield name or _tool_definitions.hosted_tool_label(tool)
    for key in _tool_definitions.HOSTED_TOOL_PARAMETERS:
        if body.get(key) is not None:
            yield key


def _read_reply(api: ProviderApi, response: Any) -> ModelOutput:
    # `with_raw_response` and `with_streaming_response` return a wrapper around the HTTP response.
    http_response = getattr(response, "http_response", None)
    if http_response is None:
        return api.read_reply(dump_models(response))
    return api.read_reply(http_response.json())
