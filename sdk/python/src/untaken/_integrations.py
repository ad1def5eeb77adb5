"""Adds the current run to an HTTP client's requests, and to the app's log records."""

import inspect
import logging
from collections.abc import MutableMapping
from typing import Any, TypeVar

from untaken._carrier import inject
from untaken._run_annotations import run_id
from untaken._run_context import RUN_BAGGAGE_KEYS

Client = TypeVar("Client")


def propagate(client: Client) -> Client:
    """Makes an HTTP client send the current run with each request, and returns the same client.

    The client is an `httpx.Client`, an `httpx.AsyncClient` or a `requests.Session`. The service that receives the
    request joins the run with `activate(request.headers)`.
    """
    if hasattr(client, "event_hooks"):
        _hook_httpx_client(client)
    elif hasattr(client, "prepare_request"):
        _hook_requests_session(client)
    else:
        raise TypeError(f"propagate() takes an httpx client or a requests.Session, not {type(client).__name__}")
    return client


def _hook_httpx_client(client: Any) -> None:
    hook = _add_carrier_async if inspect.iscoroutinefunction(client.send) else _add_carrier
    if hook not in client.event_hooks["request"]:
        client.event_hooks["request"].append(hook)


def _hook_requests_session(session: Any) -> None:
    """Replaces the session's `prepare_request`. A session has no hook for requests, and the app may be using `auth`."""
    original = type(session).prepare_request

    def prepare_request(request: Any) -> Any:
        prepared = original(session, request)
        _add_carrier(prepared)
        return prepared

    session.prepare_request = prepare_request


def _add_carrier(request: Any) -> None:
    headers: MutableMapping[str, str] = request.headers
    carrier = inject()
    if carrier:
        carrier["baggage"] = _merge_baggage(headers.get("baggage", ""), carrier.get("baggage", ""))
        headers.update(carrier)


async def _add_carrier_async(request: Any) -> None:
    _add_carrier(request)


def _merge_baggage(request_baggage: str, carrier_baggage: str) -> str:
    """Joins two `baggage` headers. The run's entries come first, because a receiver drops entries past its limit."""
    request_entries = [entry.strip() for entry in request_baggage.split(",")]
    app_entries = [entry for entry in request_entries if entry and not entry.startswith("untaken.")]
    carrier_entries = carrier_baggage.split(",")
    run_entries = [entry for entry in carrier_entries if entry.partition("=")[0] in RUN_BAGGAGE_KEYS]
    unique_entries = dict.fromkeys([*run_entries, *app_entries, *carrier_entries])
    return ",".join(unique_entries)


def tag_logs() -> None:
    """Adds the current run's id to every `logging` record, for use in a format as `%(untaken_run_id)s`.

    Outside a run the value is `-`.
    """
    current_factory = logging.getLogRecordFactory()

    def make_tagged_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = current_factory(*args, **kwargs)
        record.untaken_run_id = run_id() or "-"
        return record

    is_installed = getattr(current_factory, "__code__", None) is make_tagged_record.__code__
    if not is_installed:
        logging.setLogRecordFactory(make_tagged_record)
