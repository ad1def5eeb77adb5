"""Applies a replay's edits to a request for a model. sdk/REPLAY.md specifies them.

The providers use different keys for the same things, so one walk that knows all the keys serves every format.
An adapter whose framework has message objects passes their contents as `{"content", "tool_call_id"}`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from untaken._serialization import Json

_CONTENT_KEYS = ("system", "instructions", "messages", "input", "parts", "content", "text")
_RESULT_KEYS = ("content", "output", "response", "result")
# A call's arguments are not text, and a provider refuses reasoning that has been changed.
_SKIPPED_TYPES = ("tool_call", "tool_use", "function_call", "custom_tool_call", "reasoning", "thinking")


class PromptEdits:
    """The edits for one live call. It remembers which of them found their target."""

    def __init__(self, edits: Sequence[Json] = ()) -> None:
        self._edits = edits
        self.applied_count = 0

    def __bool__(self) -> bool:
        return bool(self._edits)

    def apply(self, request: Json) -> Json:
        """Returns an edited copy of a request, whose messages and `tools` are in any provider's format."""
        self.applied_count = 0
        for fields in self._edits:
            edit = _Edit(fields)
            request = edit.apply_to_content(request)
            if request.get("tools"):
                request["tools"] = edit.apply_to_tools(request["tools"])
            self.applied_count += edit.has_applied
        return request


class _Edit:
    def __init__(self, fields: Json) -> None:
        self._fields = fields
        self._op = fields["op"]
        self._equal_texts_seen = 0
        self.has_applied = False

    def apply_to_content(self, node: Any) -> Any:
        if isinstance(node, str):
            return self._apply_to_text(node)
        if isinstance(node, list | tuple):
            return [self.apply_to_content(item) for item in node]
        if not isinstance(node, Mapping) or node.get("type") in _SKIPPED_TYPES:
            return node

        call_id = _answered_call_id(node)
        if call_id is not None:
            return self._apply_to_result(node, call_id)
        return {**node, **{key: self.apply_to_content(node[key]) for key in _CONTENT_KEYS if key in node}}

    def apply_to_tools(self, node: Any) -> Any:
        if self._op != "description":
            return node
        if isinstance(node, list | tuple):
            return [self.apply_to_tools(item) for item in node]
        if not isinstance(node, Mapping):
            return node
        if "name" not in node:
            # The definition is wrapped, as in `{"type": "function", "function": {…}}`.
            return {key: self.apply_to_tools(value) for key, value in node.items()}
        if node["name"] != self._fields["tool"]:
            return node
        self.has_applied = True
        return {**node, "description": self._fields["text"]}

    def _apply_to_result(self, result: Mapping[str, Any], call_id: str) -> Mapping[str, Any]:
        key = next((key for key in _RESULT_KEYS if key in result), "content")
        if self._op == "result" and self._fields["call_id"] == call_id:
            self.has_applied = True
            return {**result, key: self._fields["content"]}
        if isinstance(result.get(key), str | list | tuple):
            return {**result, key: self.apply_to_content(result[key])}
        return result

    def _apply_to_text(self, text: str) -> str:
        if self._op != "text":
            return text
        old: str = self._fields["old"]
        new: str = self._fields["new"]
        nth = self._fields.get("nth")
        if nth is None:
            if not old or old not in text:
                return text
            self.has_applied = True
            return text.replace(old, new)

        if text != old:
            return text
        is_target = self._equal_texts_seen == nth
        self._equal_texts_seen += 1
        self.has_applied |= is_target
        return new if is_target else text


def _answered_call_id(node: Mapping[str, Any]) -> Any:
    """The id of the tool call that this message or block answers, or `None` if it is not a result."""
    if node.get("type") == "tool_call_response":
        return node.get("id") or ""
    if "output" in node:
        return node.get("call_id")
    return node.get("tool_call_id") or node.get("tool_use_id")
