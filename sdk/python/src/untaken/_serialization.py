"""Converts any value to JSON or text of bounded size. It never raises, calls `repr`, or consumes an iterator."""

import json
import math
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Integral
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

from untaken._shapes import LIST_TYPES, fields_of, is_number, unwrap_value

Json = dict[str, Any]
"""A JSON object."""

MAX_VALUE_BYTES = 4 << 20
# How much of a value over `MAX_VALUE_BYTES` is recorded.
_TRUNCATED_VALUE_BYTES = 64 << 10
MAX_LINE_BYTES = 2000
_MAX_DEPTH = 64
# Python refuses to convert an integer much longer than this to text.
_MAX_INTEGER_BITS = 14_000
# What each value is assumed to take in JSON, apart from the characters of a string.
_BYTES_PER_VALUE = 2
CREDENTIAL_PLACEHOLDER = "<credential>"

compact_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class SerializedText(NamedTuple):
    text: str
    is_lossy: bool
    """True if part of the value was truncated or replaced."""


def to_json_value(value: object) -> Any:
    """A copy of the value that is made only of JSON types, as it would be recorded."""
    return JsonConverter().convert(value)


def to_json(value: object, converter: "JsonConverter | None" = None) -> SerializedText:
    """The value as JSON text. A value that is too large becomes a JSON string that holds the start of that text."""
    converter = converter or JsonConverter()
    raw_text = compact_dumps(converter.convert(value))
    text = replace_surrogates(raw_text)
    if converter.remaining_bytes < 0 or utf8_length(text) > MAX_VALUE_BYTES:
        return SerializedText(compact_dumps(_truncate(text, _TRUNCATED_VALUE_BYTES)), is_lossy=True)
    return SerializedText(text, converter.is_lossy or text != raw_text)


def to_line(value: object, max_bytes: int = MAX_LINE_BYTES) -> SerializedText:
    """The value as a short piece of plain text. A value that has no text form is written as JSON."""
    if isinstance(value, str):
        full_text = value
        is_lossy = False
    else:
        converter = JsonConverter()
        converted = converter.convert(value)
        full_text = converted if isinstance(converted, str) else compact_dumps(converted)
        is_lossy = converter.is_lossy
    # The one extra character keeps a surrogate pair at the limit together.
    line = _truncate(replace_surrogates(full_text[: max_bytes + 1]), max_bytes)
    return SerializedText(line, is_lossy or line != full_text)


def error_message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return f"<unserialisable {type(error).__name__}>"


def replace_surrogates(text: str) -> str:
    """Replaces each lone surrogate, which UTF-8 cannot encode, with U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def utf8_length(text: str) -> int:
    if text.isascii():
        return len(text)
    return len(text.encode(errors="surrogatepass"))


def _truncate(text: str, max_bytes: int) -> str:
    """The longest prefix that fits in `max_bytes` of UTF-8."""
    encoded = text[:max_bytes].encode()
    return encoded[:max_bytes].decode(errors="ignore")


class JsonConverter:
    """Copies one value into JSON types.

    It stops copying when it has produced about `max_bytes`. Otherwise a small value that refers to the same parts many
    times could expand without limit.
    """

    __slots__ = ("_ancestor_ids", "is_lossy", "remaining_bytes")

    def __init__(self, max_bytes: int = MAX_VALUE_BYTES) -> None:
        self.remaining_bytes = max_bytes
        """Negative if the value did not fit."""
        self.is_lossy = False
        """True if some part was replaced with a placeholder."""
        self._ancestor_ids: list[int] = []

    def convert(self, value: Any) -> Any:
        value_type = type(value)
        self.remaining_bytes -= _BYTES_PER_VALUE
        if value_type is str:
            prefix = value[: max(self.remaining_bytes, _TRUNCATED_VALUE_BYTES)]
            self.remaining_bytes -= len(value)
            return prefix
        if value is None or value_type is bool:
            return value
        if value_type is int:
            return value if value.bit_length() < _MAX_INTEGER_BITS else self.convert_unsupported(value)
        if value_type is float:
            return value if math.isfinite(value) else self.convert_unsupported(value)

        if len(self._ancestor_ids) >= _MAX_DEPTH or id(value) in self._ancestor_ids:
            return self._placeholder(value)
        self._ancestor_ids.append(id(value))
        try:
            if value_type is dict:
                return self._convert_mapping(value)
            if value_type is list:
                return self._convert_items(value)
            return self._convert_other(value)
        except Exception:
            return self._placeholder(value)
        finally:
            self._ancestor_ids.pop()

    def convert_member(self, mapping: Json, key: str, value: Any) -> Any:
        """Converts the value that `mapping` has under `key`."""
        return self.convert(value)

    def convert_unsupported(self, value: Any) -> Any:
        """Returns the replacement for a value that JSON cannot represent."""
        return self._placeholder(value)

    def redact_credentials(self, mcp_server: Json) -> None:
        """Replaces a hosted MCP server's address, token and headers, wherever in a value the server appears."""
        address_key = "url" if "authorization_token" in mcp_server else "server_url"
        for key in (address_key, "authorization", "authorization_token"):
            if mcp_server.get(key) is not None:
                mcp_server[key] = CREDENTIAL_PLACEHOLDER
        headers = mcp_server.get("headers")
        if isinstance(headers, dict):
            mcp_server["headers"] = dict.fromkeys(headers, CREDENTIAL_PLACEHOLDER)
        elif headers is not None:
            mcp_server["headers"] = CREDENTIAL_PLACEHOLDER

    def _placeholder(self, value: object) -> str:
        self.is_lossy = True
        return f"<unserialisable {type(value).__name__}>"

    def _convert_mapping(self, mapping: Any) -> Json:
        converted = {}
        for key, value in mapping.items():
            if self.remaining_bytes < 0:
                break
            name = self.convert(key)
            if type(name) is not str:
                name = compact_dumps(name)
            converted[name] = self.convert_member(mapping, name, value)

        # OpenAI describes a hosted MCP server with a label. Anthropic and Pydantic AI use a URL and a token.
        is_mcp_server = "server_label" in converted or ("authorization_token" in converted and "url" in converted)
        # If the copy was cut short, the keys that identify a server may be among those that were left out.
        if is_mcp_server or self.remaining_bytes < 0:
            self.redact_credentials(converted)
        return converted

    def _convert_items(self, items: Any) -> list[Any]:
        converted = []
        for item in items:
            if self.remaining_bytes < 0:
                break
            converted.append(self.convert(item))
        return converted

    def _convert_other(self, value: Any) -> Any:
        unwrapped = unwrap_value(value)
        if unwrapped is not value:
            return self.convert(unwrapped)
        if isinstance(value, str):
            # This gets the text of a subclass of `str` without calling the subclass's own `__str__`.
            return self.convert(str.__str__(value))
        if is_number(value):
            return self.convert(_to_json_number(value))
        fields = fields_of(value)
        if fields is not None:
            return self._convert_mapping(fields)
        if isinstance(value, (set, frozenset)):
            return sorted(self._convert_items(value), key=compact_dumps)
        if isinstance(value, LIST_TYPES):
            return self._convert_items(value)
        if isinstance(value, (date, time)):
            return value.isoformat()
        if isinstance(value, timedelta):
            return value.total_seconds()
        if isinstance(value, (UUID, PurePath)):
            return str(value)
        return self.convert_unsupported(value)


def _to_json_number(value: Any) -> int | float | str:
    if isinstance(value, Integral):
        return int(value)
    as_float = float(value)
    if not isinstance(value, Decimal) or not value.is_finite():
        return as_float
    if Decimal(repr(as_float)) != value:
        return str(value)  # A decimal may be money, which must not be rounded.
    return int(value) if as_float.is_integer() else as_float
