"""A salted digest of a tool call, which ties an approval to the call without storing its arguments."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from untaken._serialization import JsonConverter
from untaken._shapes import BYTES_TYPES, is_number

# Far above the limit for a recorded value, because calls that differ only past that limit must have different digests.
_MAX_DIGESTED_BYTES = 1 << 30


def call_digest(salt: str, tool_name: str, arguments: Mapping[str, Any]) -> str:
    """Returns the same digest for equal calls, in any process."""
    exact_arguments = _ExactConverter(max_bytes=_MAX_DIGESTED_BYTES).convert(arguments)
    text = json.dumps([salt, tool_name, exact_arguments], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


class _ExactConverter(JsonConverter):
    """Keeps the contents of values that a record replaces with a placeholder, so that their digests still differ."""

    def convert(self, value: Any) -> Any:
        # The amount 149 may come back from a round trip through JSON as 149.0.
        if type(value) is float and value.is_integer():
            value = int(value)
        return super().convert(value)

    def redact_credentials(self, mcp_server: dict[str, Any]) -> None:
        """Keeps the credentials, since a digest does not reveal them."""

    def convert_unsupported(self, value: Any) -> Any:
        contents: object
        if isinstance(value, BYTES_TYPES):
            contents = hashlib.sha256(value).hexdigest()
        elif is_number(value):
            contents = hex(value) if isinstance(value, int) else repr(value)
        else:
            names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
            public_fields = {name: getattr(value, name, None) for name in names if not name.startswith("_")}
            contents = self.convert(public_fields)
        return [f"<{type(value).__qualname__}>", contents]
