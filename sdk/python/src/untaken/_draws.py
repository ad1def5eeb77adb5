"""The clock and random numbers, recorded so that a run can be repeated."""

import time
from collections.abc import Callable
from datetime import datetime, timezone
from random import random as _random
from typing import Any

from untaken._boundary import Boundary, cross
from untaken._calling import blocking, finish
from untaken._delivery.backlog import Item, Record
from untaken._process import process
from untaken._scope import current_scope
from untaken._values import to_json

_RECORD_BYTES = 200


class _Random(Boundary):
    kind = "random"

    def told(self, value: Any) -> None:
        return None


class _Clock(_Random):
    kind = "clock"


def now() -> datetime:
    """The time, in UTC."""
    return datetime.fromtimestamp(_draw("now", _Clock, _seconds), timezone.utc)


def _seconds() -> float:
    return datetime.now(timezone.utc).timestamp()


def random() -> float:
    """A number from 0 up to, but not including, 1."""
    return _draw("random", _Random, _random)


def _draw(name: str, boundary: type[Boundary], live: Callable[[], float]) -> float:
    if (scope := current_scope()) is None:
        return live()
    site = scope.take_site(name)
    value: float = finish(cross(boundary(site), blocking, live))
    span_id = scope.span.get_span_context().span_id
    record = Record(
        "untaken.draw", span_id, time.time_ns(), {"untaken.site": site, "untaken.output": to_json(value)[0]}
    )
    process.send(Item(scope.agent.run, process.tracing().resource, None, record, _RECORD_BYTES))
    return value
