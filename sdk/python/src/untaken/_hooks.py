"""One line each to put the run in an HTTP client's requests and in the app's logs."""

import inspect
import logging
from collections.abc import MutableMapping
from typing import Any, TypeVar

from untaken._carrier import inject
from untaken._marks import run_id
from untaken._scope import RUN_ENTRIES

Client = TypeVar("Client")


def propagate(client: Client) -> Client:
    """Makes an httpx client, sync or async, or a `requests.Session` send the run with each request. Returns it."""
    target: Any = client
    if hasattr(target, "event_hooks"):
        hook = _carry_async if inspect.iscoroutinefunction(target.send) else _carry
        if hook not in target.event_hooks["request"]:
            target.event_hooks["request"].append(hook)
    elif hasattr(target, "prepare_request"):
        # A session has no hook for requests, and its `auth` belongs to the app.
        prepare = type(target).prepare_request
        target.prepare_request = lambda request: _carry(prepare(target, request))
    else:
        raise TypeError(f"propagate() takes an httpx client or a requests.Session, not {type(client).__name__}")
    return client


def _carry(request: Any) -> Any:
    headers: MutableMapping[str, str] = request.headers
    if carrier := inject():
        entries = (entry.strip() for entry in headers.get("baggage", "").split(","))
        others = [entry for entry in entries if entry and not entry.startswith("untaken.")]
        carried = carrier.get("baggage", "").split(",")
        # The run's entries come first, as a receiver leaves out what is past its limit.
        run = [entry for entry in carried if entry.partition("=")[0] in RUN_ENTRIES]
        carrier["baggage"] = ",".join(dict.fromkeys([*run, *others, *carried]))
        headers.update(carrier)
    return request


async def _carry_async(request: Any) -> None:
    _carry(request)


def tag_logs() -> None:
    """Gives every `logging` record the field `%(untaken_run_id)s`, which is `-` outside a run."""
    make = logging.getLogRecordFactory()

    def make_tagged(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        record.untaken_run_id = run_id() or "-"
        return record

    if getattr(make, "__code__", None) is not make_tagged.__code__:
        logging.setLogRecordFactory(make_tagged)
