"""Lets OpenAI's `parse` and `stream` build a tool's Pydantic model from arguments that begin with a reason."""

import json
import sys
from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

from .. import _reason, _tool_definitions
from .._intercept import intercept
from .._messages import parse_if_json
from ._adapter_run import LoopRun


def install() -> None:
    if "openai" not in sys.modules:
        return
    from openai.resources import chat, responses

    for resource in (chat.Completions, chat.AsyncCompletions, responses.Responses, responses.AsyncResponses):
        for name in ("parse", "stream"):
            if hasattr(resource, name):
                intercept(resource, name, LoopRun.current_outside_model_call, _parse)


def _parse(adapter_run: LoopRun, parse: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not kwargs.get("tools"):
        return parse(*args, **kwargs)
    tools = []
    for tool in kwargs["tools"]:
        if _tool_definitions.app_tool_name(tool) in adapter_run.functions:
            tool = _with_parser_ignoring_reason(tool)
        tools.append(tool)
    kwargs["tools"] = tools
    return parse(*args, **kwargs)


def _with_parser_ignoring_reason(tool: Any) -> Any:
    """Makes a tool from `pydantic_function_tool` ignore the reason. Any other tool is returned unchanged."""
    definition = tool.get("function", tool)
    if not hasattr(definition, "model"):
        return tool
    changed = copy(definition)
    key = _reason.parameter_name(_reason.own_parameters(_tool_definitions.schema_of(tool)))
    changed.model = _WithoutReason(definition.model, key)
    return changed if definition is tool else {**tool, "function": changed}


class _WithoutReason:
    """Wraps a Pydantic model's class, and removes the reason before validation. The model may forbid extra fields."""

    def __init__(self, model: Any, key: str) -> None:
        self._model = model
        self._key = key

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def model_validate_json(self, text: str) -> Any:
        arguments = parse_if_json(text)
        if isinstance(arguments, Mapping) and self._key in arguments:
            text = json.dumps({name: value for name, value in arguments.items() if name != self._key})
        return self._model.model_validate_json(text)
