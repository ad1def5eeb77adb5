"""Where records go, from `init` and the environment."""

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
    is_apps_endpoint: bool
    """The endpoint came from OpenTelemetry's variable, so the app's own exporter sends there too."""
    disabled: bool

    @classmethod
    def read(cls, endpoint: str | None = None, payloads: str | None = None, token: str | None = None) -> "Settings":
        mode = str(payloads or _variable("UNTAKEN_PAYLOADS") or "auto").lower()
        problems = []
        if mode not in get_args(Payloads):
            problems.append(f"UNTAKEN_PAYLOADS must be auto, always or off, not {mode!r}")

        own, apps = endpoint or _variable("UNTAKEN_ENDPOINT"), _variable("OTEL_EXPORTER_OTLP_ENDPOINT")
        url = (own or apps or DEFAULT_ENDPOINT).rstrip("/")
        if not _is_http(url):
            fix = "init's endpoint" if endpoint else "UNTAKEN_ENDPOINT"
            # The value is not shown, since it may hold a password.
            warn_once(
                f"{fix if own else 'OTEL_EXPORTER_OTLP_ENDPOINT'} is not an http or https URL, so nothing is sent. "
                f"Set {fix} to the server's URL with its scheme, such as {DEFAULT_ENDPOINT}."
            )
            return cls(endpoint="", payloads="off", headers={}, is_apps_endpoint=False, disabled=True)

        headers: dict[str, str] = {}
        if url == apps.rstrip("/"):
            headers.update(parse_env_headers(_variable("OTEL_EXPORTER_OTLP_HEADERS"), liberal=True))
        if token := token or _variable("UNTAKEN_TOKEN"):
            if token.isascii() and token.isprintable():
                headers["authorization"] = f"Bearer {token}"
            else:
                problems.append("UNTAKEN_TOKEN must be printable ASCII")

        for problem in problems:
            warn_once(f"{problem}. Payloads are off.")
        if mode == "off":
            warn_once("payloads are off, so runs will lack arguments, results and rationales. See UNTAKEN_PAYLOADS.")
        return cls(
            endpoint=url,
            payloads="off" if problems else cast(Payloads, mode),
            headers=headers,
            is_apps_endpoint=bool(apps and not own),
            disabled=_variable("OTEL_SDK_DISABLED").lower() == "true",
        )


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _is_http(url: str) -> bool:
    try:
        parts = parse_url(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.host)
