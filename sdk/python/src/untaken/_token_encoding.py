"""Encodes the state of a paused run as opaque text, which another process can decode."""

import base64
import json
import zlib
from collections.abc import Mapping
from typing import Any

_PREFIX = "untaken-py1."
_MAX_DECOMPRESSED_BYTES = 16 << 20


def encode_token(contents: Mapping[str, Any]) -> str:
    # zlib's checksum also detects a token that was truncated or damaged in storage.
    compressed = zlib.compress(json.dumps(contents).encode())
    return _PREFIX + base64.urlsafe_b64encode(compressed).decode()


def decode_token(token: str) -> dict[str, Any]:
    """Raises `ValueError` if the text is not a complete token."""
    if not isinstance(token, str) or not token.strip().startswith(_PREFIX):
        raise ValueError(f"this is not a token from this SDK's ApprovalRequired, which starts with {_PREFIX!r}")
    decompressor = zlib.decompressobj()
    try:
        compressed = base64.urlsafe_b64decode(token.strip().removeprefix(_PREFIX))
        text = decompressor.decompress(compressed, _MAX_DECOMPRESSED_BYTES)
        if decompressor.eof:
            return dict(json.loads(text))
    except (ValueError, TypeError, zlib.error):
        pass
    raise ValueError("the approval token is cut short or damaged")
