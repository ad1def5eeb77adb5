"""Redacts the values on a span, because spans also go to backends that must not see raw data."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from untaken._serialization import Json, JsonConverter, compact_dumps, utf8_length
from untaken._shapes import BYTES_TYPES, is_number

_MAX_SAFE_TEXT_BYTES = 256
_MAX_ARGUMENTS = 256
_PARAMETER_NAME = re.compile("[A-Za-z_][A-Za-z0-9_-]{0,63}")
_UNREDACTED_CANDIDATE_FIELDS = frozenset({"name", "reason"})


def redact(value: Any, *, is_safe: bool = False) -> Any:
    """Replaces a value with a description such as `<text 14B>`. A safe number, boolean or short text is kept."""
    if isinstance(value, BYTES_TYPES):
        return f"<bytes {len(value)}B>"
    if value is None:
        return None

    if type(value) not in (str, list, dict):
        converter = JsonConverter()
        converted = converter.convert(value)
        is_placeholder = converter.is_lossy and isinstance(converted, str)
        if is_placeholder:
            return "<number>" if is_number(value) else converted
        value = converted

    if isinstance(value, str):
        size = utf8_length(value)
        return value if is_safe and size <= _MAX_SAFE_TEXT_BYTES else f"<text {size}B>"
    if isinstance(value, list):
        return f"<list {len(value)}>"
    if isinstance(value, dict):
        return f"<object {len(value)}>"
    if is_safe or value is None:
        return value
    return "<boolean>" if isinstance(value, bool) else "<number>"


def redact_arguments(arguments: Mapping[str, Any], safe_names: Collection[str]) -> str:
    """Returns the redacted arguments as JSON text.

    A key that does not look like a parameter name is data, as in a map from email addresses to amounts. If there is
    one, no key is shown.
    """
    keys_are_names = all(name in safe_names or _PARAMETER_NAME.fullmatch(str(name)) for name in arguments)
    if not keys_are_names or len(arguments) > _MAX_ARGUMENTS:
        return compact_dumps(f"<object {len(arguments)}>")
    return compact_dumps({str(name): redact(value, is_safe=name in safe_names) for name, value in arguments.items()})


def redact_candidate(candidate: Json) -> Json:
    """Redacts a candidate that is already made of JSON types. Its name, numbers, booleans and limits are kept."""
    redacted = {}
    for name, value in candidate.items():
        redacted[name] = value if name in _UNREDACTED_CANDIDATE_FIELDS else _redact_unless_numeric(value)
    constraint = candidate.get("constraint")
    if isinstance(constraint, dict):
        redacted["constraint"] = _redact_constraint(constraint)
    return redacted


def _redact_constraint(constraint: Json) -> Json:
    if constraint.get("field") == "name" or "actual" not in constraint:
        return constraint
    return {**constraint, "actual": _redact_unless_numeric(constraint["actual"])}


def _redact_unless_numeric(value: Any) -> Any:
    return value if isinstance(value, (int, float)) else redact(value)
