"""Redacts the credentials in a model request's settings and hosted tools, so that no record holds them."""

import re
from typing import Any

from untaken._serialization import CREDENTIAL_PLACEHOLDER, Json, JsonConverter

# Matches a key once it is in lower case and has no `_` or `-`. Many MCP servers have a secret in their address.
_CREDENTIAL_KEY = re.compile(
    "authorization|authentication|byok|token|serverurl|mcpservers"
    "|.*(auth|authorization|access|api|bearer|credit|refresh|session)token"
    "|.*(headers|apikey|secrets?|secretkey|accesskey|password|credentials?)"
)


class SettingsConverter(JsonConverter):
    """Converts a request's settings or tools to JSON, and replaces the value of each key that names a credential."""

    def __init__(self) -> None:
        super().__init__()
        self._is_in_schema = False

    def convert_member(self, mapping: Json, key: str, value: Any) -> Any:
        if self._is_in_schema:
            return self.convert(value)
        if _holds_schema_at(mapping, key):
            return self._convert_schema(value)
        can_be_secret = value is not None and not isinstance(value, bool)
        if can_be_secret and _CREDENTIAL_KEY.fullmatch(re.sub("[_-]", "", key).lower()):
            return CREDENTIAL_PLACEHOLDER
        return self.convert(value)

    def _convert_schema(self, schema: Any) -> Any:
        self._is_in_schema = True
        try:
            return self.convert(schema)
        finally:
            self._is_in_schema = False


def _holds_schema_at(mapping: Json, key: str) -> bool:
    """A JSON Schema is not redacted, because its keys are the names of fields. A field called `token` is no secret."""
    if key == "parameters":
        return mapping.get("type") == "function"
    if key in ("properties", "definitions"):
        # Ordinary settings use these words too, so the mapping must itself look like a schema.
        return mapping.get("type") == "object" or "$schema" in mapping or "$ref" in mapping
    return key == "$defs"
