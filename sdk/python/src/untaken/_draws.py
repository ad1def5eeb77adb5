"""The clock and random numbers, recorded so that a replay can repeat them."""

import time
from collections.abc import Callable
from datetime import datetime, timezone
from random import random as _system_random
from typing import Any

from untaken._boundary import Boundary, run_boundary
from untaken._delivery.export_queue import SMALL_LOG_RECORD_BYTES, ExportItem, LogRecord
from untaken._process import process
from untaken._run_context import current_run_context
from untaken._serialization import to_json
from untaken._sync_async import call_sync, run_sync


class _DrawBoundary(Boundary):
    def encode_value(self, value: Any) -> None:
        """The engine expects no `tell` message for a draw."""


class _ClockBoundary(_DrawBoundary):
    kind = "clock"


class _RandomBoundary(_DrawBoundary):
    kind = "random"


def now() -> datetime:
    """Returns the current time in UTC. Inside a run the time is recorded, so that a replay sees the same time."""
    seconds = _draw("now", _ClockBoundary, _system_time)
    return datetime.fromtimestamp(seconds, timezone.utc)


def random() -> float:
    """Returns a random number with 0 <= n < 1. Inside a run it is recorded, so that a replay can repeat it."""
    return _draw("random", _RandomBoundary, _system_random)


def _system_time() -> float:
    return datetime.now(timezone.utc).timestamp()


def _draw(name: str, boundary_type: type[_DrawBoundary], read_value: Callable[[], float]) -> float:
    run_context = current_run_context()
    if run_context is None:
        return read_value()
    site = run_context.allocate_site(name)
    value: float = run_sync(run_boundary(boundary_type(site), call_sync, read_value))

    log_record = LogRecord(
        event_name="untaken.draw",
        span_id=run_context.span.get_span_context().span_id,
        time_ns=time.time_ns(),
        attributes={"untaken.site": site, "untaken.output": to_json(value).text},
    )
    resource = process.tracing().resource
    item = ExportItem(run_context.agent.run, resource, span=None, log_record=log_record, size=SMALL_LOG_RECORD_BYTES)
    process.export(item)
    return value
