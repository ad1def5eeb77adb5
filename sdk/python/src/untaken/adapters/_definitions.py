"""Tool definitions as the providers' APIs take them."""

from collections.abc import Mapping
from typing import Any

from ._exchange import Json, definition
from ._turn import Offer

_ABOUT_TOOLS = ("tools", "tool_choice", "parallel_tool_calls")
HOSTING = ("mcp_servers", "web_search_options")
"""The parameters, other than `tools`, by which a provider is told to use tools of its own."""


def name_of(tool: object) -> str | None:
    """The name of a function that the app runs. A tool that the provider runs has none."""
    if not isinstance(tool, Mapping) or (tool.get("type") != "function" and "input_schema" not in tool):
        return None
    name = tool.get("function", tool).get("name")
    return name if isinstance(name, str) else None


def label_of(tool: object) -> str:
    """What to call a tool that is no function."""
    if not isinstance(tool, Mapping):
        return type(tool).__name__
    return str(tool.get("name") or tool.get("type") or next(iter(tool), "a tool"))


def schema_of(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    return tool.get("input_schema") or tool.get("function", tool).get("parameters") or {}


def with_schema(tool: Mapping[str, Any], schema: Mapping[str, Any]) -> Json:
    if "function" in tool:
        return {**tool, "function": {**tool["function"], "parameters": schema}}
    return {**tool, "input_schema" if "input_schema" in tool else "parameters": schema}


def described(tool: Any) -> Json:
    """The definition in the form of the GenAI conventions."""
    if name := name_of(tool):
        return definition(name, tool.get("function", tool).get("description"), schema_of(tool))
    return dict(tool) if isinstance(tool, Mapping) else {"type": type(tool).__name__}


def offered(request: Mapping[str, Any], offer: Offer) -> Json:
    """The request with only the tools that are open, each asking for a reason."""
    if not offer.names or not offer.changes_tools:
        return dict(request)
    tools = [
        with_schema(tool, offer.schema(schema_of(tool))) if name_of(tool) in offer.names else tool
        for tool in request["tools"]
        if name_of(tool) not in offer.closed
    ]
    changed = {**request, "tools": tools}
    # The APIs refuse an empty list, and a choice among tools that are not there.
    if not tools:
        return {key: value for key, value in changed.items() if key not in _ABOUT_TOOLS}
    choice = request.get("tool_choice")
    if isinstance(choice, Mapping) and choice.get("function", choice).get("name") in offer.closed:
        del changed["tool_choice"]
    return changed
