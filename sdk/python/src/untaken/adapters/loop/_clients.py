"""Passes each request of the OpenAI and Anthropic clients for a model's reply through the run's harness.

`create`, `parse` and `stream` all end in the client's `request`.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from untaken._calling import Caller, awaiting, blocking, finish
from untaken._replay import REPLAYING

from .. import _definitions
from .._apis import ANTHROPIC, CHAT, RESPONSES, Api
from .._exchange import Json, Said, plain
from .._intercept import intercept
from .._proposal import Known
from .._replayed import Changes, refuse_conversation, refuse_unseen
from .._turn import Turn
from . import _served
from ._harness import LoopHarness
from ._streams import Tap


def install() -> None:
    for package in ("openai", "anthropic"):
        # An app that has not imported a package has no client of it, and should not pay for the import.
        if base := sys.modules.get(f"{package}._base_client"):
            intercept(base.SyncAPIClient, "request", LoopHarness.for_model_call, _request)
            intercept(base.AsyncAPIClient, "request", LoopHarness.for_model_call, partial(_exchange, awaiting))


def _request(harness: LoopHarness, request: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return finish(_exchange(blocking, harness, request, *args, **kwargs))


async def _exchange(
    caller: Caller,
    harness: LoopHarness,
    request: Callable[..., Any],
    client: object,
    cast_to: type,
    options: Any,
    **kwargs: Any,
) -> Any:
    send = partial(request, client, cast_to, options, **kwargs)
    if not (api := _api(options)):
        return await caller(send)
    turn = _prepared(harness, api, options)
    is_stream = bool(kwargs.get("stream"))

    async def live(changes: Changes) -> Any:
        if not REPLAYING:
            return await caller(send)
        options.json_data = api.changed(options.json_data, changes)
        refuse_conversation(options.json_data.get("conversation"))
        result = await caller(send)
        await _served.load(caller, result, is_async=caller is awaiting)
        return result

    response = await turn.send(
        caller,
        live if caller is awaiting else lambda changes: finish(live(changes)),
        lambda it: api.reply(api.assemble(_served.loaded_events(it))) if is_stream else _reply(api, it),
        partial(_served.served, client, cast_to, options, kwargs, api),
    )
    if is_stream:
        harness.taps.append(Tap(turn, api, response))
    else:
        turn.end(lambda: _reply(api, response))
    return response


def _api(options: Any) -> Api | None:
    if options.method != "post" or not isinstance(options.json_data, Mapping):
        return None
    return {"/chat/completions": CHAT, "/responses": RESPONSES, "/v1/messages": ANTHROPIC}.get(
        options.url.partition("?")[0]
    )


def _prepared(harness: LoopHarness, api: Api, options: Any) -> Turn:
    # A parameter may be any iterable, and reading an iterator would use it up.
    options.json_data = {key: list(it) if isinstance(it, Iterator) else it for key, it in options.json_data.items()}
    # A tool with no function here, such as one that only shapes the answer, is the app's own affair.
    tools = {_definitions.name_of(tool): tool for tool in options.json_data.get("tools") or ()}
    names = [name for name in tools if name and name in harness.functions]
    refuse_unseen(_unseen(options.json_data, names))
    harness.parameters |= {name: _definitions.schema_of(tools[name]).get("properties") or () for name in names}
    offer = harness.offer({name: Known(harness.functions[name]) for name in names})
    options.json_data = _definitions.offered(options.json_data, offer)
    return offer.turn(lambda: api.request(plain(_given(options.json_data))))


def _unseen(body: Json, names: list[str]) -> Iterator[str]:
    """The tools that `Loop.call` does not run. One that the model is made to call only shapes its answer."""
    body = _given(body)
    choice = body.get("tool_choice")
    forced = choice.get("function", choice).get("name") if isinstance(choice, Mapping) else None
    for tool in body.get("tools") or ():
        if (name := _definitions.name_of(tool)) is None or name not in (*names, forced):
            yield name or _definitions.label_of(tool)
    yield from (key for key in _definitions.HOSTING if body.get(key) is not None)


def _given(body: Json) -> Json:
    return {key: value for key, value in body.items() if type(value).__name__ not in ("Omit", "NotGiven")}


def _reply(api: Api, response: Any) -> Said:
    raw = getattr(response, "http_response", None)  # From `with_raw_response`.
    return api.reply(plain(response) if raw is None else raw.json())
