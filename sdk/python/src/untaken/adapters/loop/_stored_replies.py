"""Makes a client parse a stored reply as if it had come over the network, so that all of its helpers work on it."""

import json
import sys
from typing import Any

from untaken._serialization import Json
from untaken._sync_async import Caller

from .._apis import ProviderApi
from .._model_replay import StoredReply
from ._stream_recorder import parse_events


def restore_response(
    client: Any, cast_to: type, options: Any, arguments: Json, api: ProviderApi, stored: StoredReply
) -> Any:
    reply = stored.native_reply or api.synthesize_reply(stored, options.json_data.get("model", "unknown"))
    is_stream = bool(arguments.get("stream"))
    if is_stream:
        content_type = "text/event-stream"
        text = "".join(_format_event(event) for event in api.stream_events(reply))
    else:
        content_type = "application/json"
        text = json.dumps(reply)
    # The response is built with the same HTTP package that the client uses.
    http_package_name = type(client.base_url).__module__.partition(".")[0]
    http = sys.modules[http_package_name]
    # One of the headers says whether the caller wants the raw response.
    headers = {name: value for name, value in dict(options.headers or {}).items() if isinstance(value, str)}
    request = http.Request("POST", client._prepare_url(options.url), headers=headers)
    response = http.Response(200, headers={"content-type": content_type}, content=text.encode(), request=request)
    return client._process_response(
        cast_to=cast_to, options=options, response=response, stream=is_stream, stream_cls=arguments.get("stream_cls")
    )


def _format_event(data: Json) -> str:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


async def read_body(caller: Caller, result: Any, *, is_async: bool) -> None:
    """Reads the whole body into memory. The client can still parse it or iterate over it afterwards."""
    http = _http_response(result)
    if http is not None:
        await caller(http.aread if is_async else http.read)


def loaded_events(stream: Any) -> list[Json]:
    return parse_events(_http_response(stream).content)


def _http_response(result: Any) -> Any:
    response = getattr(result, "http_response", None) or getattr(result, "response", None)
    return response if hasattr(response, "aread") else None
