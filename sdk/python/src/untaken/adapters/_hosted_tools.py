"""Stops a live rollout from offering the model a tool that the provider itself would run.

Each framework has its own ways to add to a request, and all of them end in the client's `request` method. So this
module checks the body there, just before it is sent.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from untaken._serialization import Json

from . import _tool_definitions
from ._intercept import intercept
from ._messages import dump_models
from ._model_replay import refuse_hosted_conversation, refuse_unchecked_tools, stop_as_unsupported

PACKAGES = ("openai", "anthropic")


def install(is_sending: Callable[[], bool | None]) -> None:
    """Checks each request that is made while `is_sending` returns something other than `None`."""
    for package in PACKAGES:
        base = sys.modules.get(f"{package}._base_client")
        if base is not None:
            intercept(base.SyncAPIClient, "request", is_sending, _check_request)
            intercept(base.AsyncAPIClient, "request", is_sending, _check_request)


def _check_request(
    _: object, request: Callable[..., Any], client: object, cast_to: type, options: Any, *args: Any, **kwargs: Any
) -> Any:
    if isinstance(options.json_data, Mapping):
        refuse_hosted_tools(full_body(options))
    return request(client, cast_to, options, *args, **kwargs)


def full_body(options: Any) -> Json:
    """A request's body with its `extra_body`."""
    return body_to_json({**options.json_data, **(options.extra_json or {})})


def body_to_json(body: Json) -> Json:
    """Converts the body to JSON types, and drops the client's markers for parameters that the app did not give."""
    return {key: dump_models(value) for key, value in body.items() if type(value).__name__ not in ("Omit", "NotGiven")}


def refuse_hosted_tools(body: Json) -> None:
    hosted = []
    for tool in tools_in(body):
        if _tool_definitions.app_tool_name(tool) is None:
            hosted.append(_tool_definitions.hosted_tool_label(tool))
    for key in _tool_definitions.HOSTED_TOOL_PARAMETERS:
        if body.get(key) not in (None, []):
            hosted.append(key)
    refuse_unchecked_tools(hosted)

    if isinstance(body.get("prompt"), Mapping):
        stop_as_unsupported("the request names a stored prompt, which may hold tools that the provider runs")
    refuse_hosted_conversation(body.get("conversation"))
    thread = body.get("thread")  # This is Anthropic's form of a stored conversation.
    refuse_hosted_conversation(isinstance(thread, Mapping) and thread.get("type") == "continue")


def tools_in(body: Json) -> Iterator[object]:
    """Yields every tool of a request, including those that its messages add part-way through the conversation."""
    yield from _flatten_namespaces(body.get("tools"))
    for item in _mappings_in(body.get("input")):
        if item.get("type") in ("additional_tools", "tool_search_output"):
            yield from _flatten_namespaces(item.get("tools"))
    for message in _mappings_in(body.get("messages")):
        for block in _mappings_in(message.get("content")):
            for change in (block, *_mappings_in(block.get("tool_changes"))):
                if change.get("type") == "tool_addition" and "definition" in change["tool"]:
                    yield change["tool"]["definition"]


def _flatten_namespaces(tools: Any) -> Iterator[object]:
    for tool in tools or ():
        if isinstance(tool, Mapping) and tool.get("type") == "namespace":
            yield from _flatten_namespaces(tool.get("tools"))
        else:
            yield tool


def _mappings_in(items: object) -> list[Mapping[str, Any]]:
    return [item for item in items if isinstance(item, Mapping)] if isinstance(items, list) else []
