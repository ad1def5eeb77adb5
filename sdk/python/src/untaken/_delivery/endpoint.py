"""Sends batches to the endpoint over HTTP, and decides whether the endpoint may receive payloads."""

import json
from collections.abc import Callable
from functools import cached_property
from http import HTTPStatus
from typing import NamedTuple

import urllib3

from untaken._delivery.export_queue import ExportItem
from untaken._delivery.otlp import encode_log_records, encode_spans
from untaken._settings import Settings
from untaken._warnings import warn_once

_TIMEOUT = urllib3.Timeout(connect=3, read=30)
_MAX_RESPONSE_BYTES = 64 << 10


class EndpointUnavailable(Exception):
    """The request failed for a reason that may pass, and should be retried."""

    def __init__(self, reason: str, retry_after_seconds: float = 0) -> None:
        super().__init__(reason)
        self.retry_after_seconds = retry_after_seconds


class _Response(NamedTuple):
    status: int
    body: bytes


class Endpoint:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._http = urllib3.PoolManager(retries=False, timeout=_TIMEOUT)
        self.display_url = urllib3.util.parse_url(settings.endpoint)._replace(auth=None).url
        """The URL without any password, for warnings."""

    def send_batch(self, batch: list[ExportItem]) -> list[ExportItem]:
        """Sends the log records and then the spans. Returns the items whose spans were permanently rejected.

        Log records are removed from their items once they are dealt with. So if sending the spans raises
        `EndpointUnavailable`, a retry of the batch sends only the spans.
        """
        with_log_records = [item for item in batch if item.log_record is not None]
        if with_log_records and self._may_receive_payloads():
            self._post("logs", encode_log_records, with_log_records)
        for item in with_log_records:
            item.log_record = None

        with_spans = [item for item in batch if item.span is not None and not self._receives_span_from_app(item)]
        if not with_spans:
            return []
        return self._post("traces", encode_spans, with_spans)

    def _may_receive_payloads(self) -> bool:
        if self._settings.payloads != "auto":
            return self._settings.payloads == "always"
        if not self._is_untaken:
            warn_once(
                f"{self.display_url} does not say that it is Untaken, so payloads are off and runs will lack "
                "arguments, results and rationales. Point UNTAKEN_ENDPOINT at Untaken itself, or set "
                "UNTAKEN_PAYLOADS=always if this endpoint passes logs to Untaken alone."
            )
        return self._is_untaken

    def _receives_span_from_app(self, item: ExportItem) -> bool:
        """True if sending the span would give another backend a duplicate. Untaken itself ignores duplicates."""
        return item.is_exported_by_app and self._settings.is_shared_with_app and not self._is_untaken

    @cached_property
    def _is_untaken(self) -> bool:
        response = self._request("GET", "/api/v1/info")
        if response.status != HTTPStatus.OK:
            return False
        try:
            return bool(json.loads(response.body)["name"] == "untaken")
        except (ValueError, LookupError, TypeError, RecursionError):
            return False

    def _post(
        self, signal: str, encode: Callable[[list[ExportItem]], bytes], items: list[ExportItem]
    ) -> list[ExportItem]:
        """Returns the items that were permanently rejected. A request that is too large is split in two."""
        status = self._request("POST", f"/v1/{signal}", encode(items)).status
        if 200 <= status < 300:
            return []
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and len(items) > 1:
            half = len(items) // 2
            return self._post(signal, encode, items[:half]) + self._post(signal, encode, items[half:])

        is_auth_failure = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        setting = "UNTAKEN_TOKEN" if is_auth_failure else "UNTAKEN_ENDPOINT"
        warn_once(f"{self.display_url} refused {signal} with status {status}, so they are dropped. Check {setting}.")
        return items

    def _request(self, method: str, path: str, body: bytes | None = None) -> _Response:
        headers = dict(self._settings.headers)
        if body:
            headers["content-type"] = "application/x-protobuf"
        try:
            response = self._http.request(
                method,
                self._settings.endpoint + path,
                body=body,
                headers=headers,
                redirect=False,
                preload_content=False,
            )
            with response:
                response_body = response.read(_MAX_RESPONSE_BYTES)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise EndpointUnavailable(type(error).__name__) from error

        if response.status == HTTPStatus.TOO_MANY_REQUESTS or response.status >= 500:
            retry_after = response.headers.get("retry-after", "")
            retry_after_seconds = float(retry_after) if retry_after.isdecimal() else 0
            raise EndpointUnavailable(f"status {response.status}", retry_after_seconds)
        return _Response(response.status, response_body)
