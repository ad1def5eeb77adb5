"""Talks to the endpoint, and decides what it may be sent."""

import json
from collections.abc import Callable
from functools import cached_property

import urllib3

from untaken._delivery.backlog import Item
from untaken._delivery.otlp import encode_records, encode_spans
from untaken._settings import Settings
from untaken._warnings import warn_once

_TIMEOUT = urllib3.Timeout(connect=3, read=30)
_MAX_ANSWER_BYTES = 64 << 10


class Unavailable(Exception):
    """The endpoint should be asked again later."""

    def __init__(self, why: str, retry_after: float = 0) -> None:
        super().__init__(why)
        self.retry_after = retry_after


class Endpoint:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._http = urllib3.PoolManager(retries=False, timeout=_TIMEOUT)
        self.name = urllib3.util.parse_url(settings.endpoint)._replace(auth=None).url

    def deliver(self, batch: list[Item]) -> list[Item]:
        """Sends payloads and then spans, and returns the items whose spans were refused for good.

        What has been settled is taken out of its item, so that after `Unavailable` only the rest is sent again.
        """
        records = [item for item in batch if item.record is not None]
        if records and self._takes_payloads():
            self._post("logs", encode_records, records)
        for item in records:
            item.record = None
        spans = [item for item in batch if item.span is not None and not self._gets_from_app(item)]
        return self._post("traces", encode_spans, spans) if spans else []

    def _takes_payloads(self) -> bool:
        if self._settings.payloads != "auto":
            return self._settings.payloads == "always"
        if not self._is_untaken:
            warn_once(
                f"{self.name} does not say that it is Untaken, so payloads are off and runs will lack arguments, "
                "results and rationales. Point UNTAKEN_ENDPOINT at Untaken itself, or set UNTAKEN_PAYLOADS=always "
                "if this endpoint passes logs to Untaken alone."
            )
        return self._is_untaken

    def _gets_from_app(self, item: Item) -> bool:
        return item.app_has_span and self._settings.is_apps_endpoint and not self._is_untaken

    @cached_property
    def _is_untaken(self) -> bool:
        status, body = self._request("GET", "/api/v1/info")
        try:
            return status == 200 and bool(json.loads(body)["name"] == "untaken")
        except (ValueError, LookupError, TypeError, RecursionError):
            return False

    def _post(self, signal: str, encode: Callable[[list[Item]], bytes], items: list[Item]) -> list[Item]:
        status, _ = self._request("POST", f"/v1/{signal}", encode(items))
        if status == 413 and (half := len(items) // 2):
            return self._post(signal, encode, items[:half]) + self._post(signal, encode, items[half:])
        if 200 <= status < 300:
            return []
        hint = "UNTAKEN_TOKEN" if status in (401, 403) else "UNTAKEN_ENDPOINT"
        warn_once(f"{self.name} refused {signal} with status {status}, so they are dropped. Check {hint}.")
        return items

    def _request(self, method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        headers = {**self._settings.headers, **({"content-type": "application/x-protobuf"} if body else {})}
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
                answer = response.read(_MAX_ANSWER_BYTES)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise Unavailable(type(error).__name__) from error
        if response.status == 429 or response.status >= 500:
            wait = response.headers.get("retry-after", "")
            raise Unavailable(f"status {response.status}", float(wait) if wait.isdecimal() else 0)
        return response.status, answer
