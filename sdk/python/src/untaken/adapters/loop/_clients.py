"""Passes each request of the OpenAI and Anthropic clients for a model's reply through the adapter's run.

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
from .._model_replay import RequestOverrides, refuse_unchecked_tools
from .._model_turn import ModelTurn
from .._proposal import ToolInfo
from . import _runners, _stored_replies
from ._adapter_run import LoopRun
from ._stream_recorder import StreamRecorder

_API_BY_PATH = {"/chat/completions": CHAT, "/responses": RESPONSES, "/v1/messages": ANTHROPIC}


def install() -> None:
    for package in _hosted_tools.PACKAGES:
        # An app that has not imported a package has no client of it, and should not pay for the import.
        if package in sys.modules:
            base = sys.modules[package]._base_client
            require_attributes(base.SyncAPIClient, "_prepare_url", "_process_response")
            intercept(base.SyncAPIClient, "request", LoopRun.current_outside_model_call, _request)
            intercept(
                base.AsyncAPIClient,
                "request",
                LoopRun.current_outside_model_call,
                partial(_send_and_record, call_async),
            )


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

    async def send_async(overrides: RequestOverrides) -> Any:
        if REPLAYING:
            options.json_data = api.apply_overrides(options.json_data, overrides)
            _hosted_tools.refuse_hosted_tools(_hosted_tools.full_body(options))
        result = await caller(send)
        if REPLAYING or not is_stream:  # `with_streaming_response` leaves even a whole reply unread.
            await _stored_replies.read_body(caller, result, is_async=caller is call_async)
        return result

    def send_sync(overrides: RequestOverrides) -> Any:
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
    # A parameter may be any iterable, and reading an iterator would use it up.
    options.json_data = {
        key: list(value) if isinstance(value, Iterator) else value for key, value in options.json_data.items()
    }
    # A tool with no function here, such as one that only shapes the answer, is left unchanged.
    tools = {_tool_definitions.app_tool_name(tool): tool for tool in options.json_data.get("tools") or ()}
    names = [name for name in tools if name and name in adapter_run.functions]
    if REPLAYING:
        refuse_unchecked_tools(_unchecked_tools(_hosted_tools.full_body(options), adapter_run))
    adapter_run.parameters |= {name: _reason.own_parameters(_tool_definitions.schema_of(tools[name])) for name in names}
    decision = adapter_run.start_decision({name: ToolInfo(adapter_run.functions[name]) for name in names})
    options.json_data = _tool_definitions.apply_offer(options.json_data, decision.offer)
    return decision.start_turn(lambda: api.read_request(_hosted_tools.body_to_json(options.json_data)))


def _unchecked_tools(body: Json, adapter_run: LoopRun) -> Iterator[str]:
    """The tools that `Loop.call` does not run. One that the model is made to call only shapes its answer."""
    forced = _tool_definitions.name_in(body.get("tool_choice"))
    for tool in _hosted_tools.tools_in(body):
        name = _tool_definitions.app_tool_name(tool)
        if name is None or name not in (*adapter_run.functions, forced):
            yield name or _tool_definitions.hosted_tool_label(tool)
    yield from (key for key in _tool_definitions.HOSTED_TOOL_PARAMETERS if body.get(key) is not None)


def _read_reply(api: ProviderApi, response: Any) -> ModelOutput:
    raw = getattr(response, "http_response", None)  # From `with_raw_response` or `with_streaming_response`.
    return api.read_reply(dump_models(response) if raw is None else raw.json())
