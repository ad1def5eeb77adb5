"""Reads where and how records are sent, from the arguments of `init` and from the environment."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, cast, get_args

from opentelemetry.util.re import parse_env_headers
from urllib3.util import parse_url

from untaken._warnings import warn_once

Payloads = Literal["auto", "always", "off"]
DEFAULT_ENDPOINT = "http://127.0.0.1:4318"


@dataclass(frozen=True)
class Settings:
    endpoint: str
    payloads: Payloads
    headers: Mapping[str, str] = field(repr=False)
    is_shared_with_app: bool
    """True if the endpoint came from OpenTelemetry's variable, so that the app's own exporter sends there too."""
    is_disabled: bool

    @classmethod
    def load(cls, endpoint: str | None = None, payloads: str | None = None, token: str | None = None) -> "Settings":
        """Takes each setting that is not given from the environment. An invalid setting is a warning, not an error."""
        problems = []
        payload_mode = str(payloads or _read_variable("UNTAKEN_PAYLOADS") or "auto").lower()
        if payload_mode not in get_args(Payloads):
            problems.append(f"UNTAKEN_PAYLOADS must be auto, always or off, not {payload_mode!r}")

        untaken_endpoint = endpoint or _read_variable("UNTAKEN_ENDPOINT")
        otel_endpoint = _read_variable("OTEL_EXPORTER_OTLP_ENDPOINT")
        url = (untaken_endpoint or otel_endpoint or DEFAULT_ENDPOINT).rstrip("/")
        if not _is_http_url(url):
            setting_to_fix = "init's endpoint" if endpoint else "UNTAKEN_ENDPOINT"
            invalid_setting = setting_to_fix if untaken_endpoint else "OTEL_EXPORTER_OTLP_ENDPOINT"
            # The value is not shown, because it may contain a password.
            warn_once(
                f"{invalid_setting} is not an http or https URL, so nothing is sent. "
                f"Set {setting_to_fix} to the server's URL with its scheme, such as {DEFAULT_ENDPOINT}."
            )
            return cls(endpoint="", payloads="off", headers={}, is_shared_with_app=False, is_disabled=True)

        headers: dict[str, str] = {}
        # OpenTelemetry's headers may hold another vendor's key, so they go only to OpenTelemetry's endpoint.
        if url == otel_endpoint.rstrip("/"):
            headers.update(parse_env_headers(_read_variable("OTEL_EXPORTER_OTLP_HEADERS"), liberal=True))
        token = token or _read_variable("UNTAKEN_TOKEN")
        if token:
            if token.isascii() and token.isprintable():
                headers["authorization"] = f"Bearer {token}"
            else:
                problems.append("UNTAKEN_TOKEN must be printable ASCII")

        for problem in problems:
            warn_once(f"{problem}. Payloads are off.")
        if payload_mode == "off":
            warn_once("payloads are off, so runs will lack arguments, results and rationales. See UNTAKEN_PAYLOADS.")
        return cls(
            endpoint=url,
            payloads="off" if problems else cast(Payloads, payload_mode),
            headers=headers,
            is_shared_with_app=bool(otel_endpoint and not untaken_endpoint),
            is_disabled=_read_variable("OTEL_SDK_DISABLED").lower() == "true",
        )


def _read_variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _is_http_url(url: str) -> bool:
    try:
        parts = parse_url(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.host)
