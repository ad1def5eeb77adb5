"""Reads tool definitions in the formats of the providers' APIs, and applies a `ToolOffer` to a request."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from untaken._serialization import Json

from . import _reason
from ._messages import function_definition

HOSTED_TOOL_PARAMETERS = ("mcp_servers", "web_search_options")
"""The parameters, other than `tools`, that tell a provider to use tools of its own."""

_TOOL_PARAMETERS = ("tools", "tool_choice", "parallel_tool_calls")


@dataclass(frozen=True)
class ToolOffer:
    """The tools of one request that the adapter runs, and how their definitions must change."""

    names: set[str]
    closed: set[str]
    """The tools that must not be offered, because a constraint closed them."""
    asks_for_reason: bool

    @property
    def changes_tools(self) -> bool:
        return bool(self.closed or (self.names and self.asks_for_reason))

    def schema_to_send(self, schema: Mapping[str, Any]) -> Json:
        return _reason.add_to_schema(schema) if self.asks_for_reason else dict(schema)


def app_tool_name(tool: object) -> str | None:
    """The name of a tool that the app runs, or `None` for a tool that the provider runs."""
    if not isinstance(tool, Mapping):
        return None
    is_run_by_app = tool.get("type") in ("function", "custom") or "input_schema" in tool
    return name_in(tool) if is_run_by_app else None


def name_in(entry: object) -> str | None:
    """The name in a tool definition or a `tool_choice`. Chat completions nest it one level down."""
    if not isinstance(entry, Mapping):
        return None
    details = entry.get("function") or entry.get("custom") or entry
    name = details.get("name")
    return name if isinstance(name, str) else None


def hosted_tool_label(tool: object) -> str:
    """A name to show in a message for a tool that is not a function."""
    if not isinstance(tool, Mapping):
        return type(tool).__name__
    return str(tool.get("name") or tool.get("type") or next(iter(tool), "a tool"))


def schema_of(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    return tool.get("input_schema") or tool.get("function", tool).get("parameters") or {}


def to_genai_definition(tool: Any) -> Json:
    name = app_tool_name(tool)
    if name and not _takes_free_text(tool):
        description = tool.get("function", tool).get("description")
        return function_definition(name, description, schema_of(tool))
    return dict(tool) if isinstance(tool, Mapping) else {"type": type(tool).__name__}


def apply_offer(request: Mapping[str, Any], offer: ToolOffer) -> Json:
    """Returns a copy of the request without the closed tools, and with a reason parameter on the others."""
    if not offer.changes_tools:
        return dict(request)
    tools: list[Any] = []
    for tool in request["tools"]:
        name = app_tool_name(tool)
        if name in offer.closed:
            _move_cache_breakpoint(tool, tools)
        elif name in offer.names and offer.asks_for_reason and not _takes_free_text(tool):
            tools.append(_with_reason(tool))
        else:
            tools.append(tool)

    # The APIs reject an empty list of tools, and a choice among tools that are not in the list.
    if not tools:
        return {key: value for key, value in request.items() if key not in _TOOL_PARAMETERS}
    changed = {**request, "tools": tools}
    choice = request.get("tool_choice")
    if name_in(choice) in offer.closed:
        del changed["tool_choice"]
    elif isinstance(choice, Mapping) and choice.get("type") == "allowed_tools":
        changed["tool_choice"] = _without_closed_tools(choice, offer.closed)
    return changed


def _takes_free_text(tool: Mapping[str, Any]) -> bool:
    """True for one of OpenAI's custom tools. Its input is free text, which has no place for a reason."""
    return tool.get("type") == "custom" and "input_schema" not in tool


def _with_reason(tool: Mapping[str, Any]) -> Json:
    schema = schema_of(tool)
    new_schema = _reason.add_to_schema(schema)
    changed = dict(tool)
    if "function" in tool:
        changed["function"] = {**tool["function"], "parameters": new_schema}
    elif "input_schema" in tool:
        changed["input_schema"] = new_schema
    else:
        changed["parameters"] = new_schema
    if tool.get("input_examples"):
        changed["input_examples"] = [_reason.add_to_example(example, schema) for example in tool["input_examples"]]
    return changed


def _move_cache_breakpoint(removed_tool: Mapping[str, Any], earlier_tools: list[Any]) -> None:
    """Moves a removed tool's cache breakpoint to the nearest earlier tool that can hold it, so those stay cached."""
    if not removed_tool.get("cache_control"):
        return
    for index in reversed(range(len(earlier_tools))):
        tool = earlier_tools[index]
        if isinstance(tool, Mapping) and not tool.get("defer_loading"):
            earlier_tools[index] = {**tool, "cache_control": tool.get("cache_control") or removed_tool["cache_control"]}
            return


def _without_closed_tools(choice: Mapping[str, Any], closed: set[str]) -> Json | str:
    allowed = choice.get("allowed_tools", choice)  # Chat completions nest it one level down.
    tools = [tool for tool in allowed["tools"] if name_in(tool) not in closed]
    if not tools:
        return "none"
    narrowed = {**allowed, "tools": tools}
    return narrowed if allowed is choice else {**choice, "allowed_tools": narrowed}
