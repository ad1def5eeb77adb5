"""The clock and random numbers, recorded so that a run can be repeated."""

import time
from collections.abc import Callable
from datetime import datetime, timezone
from random import random as _random
from typing import Literal, TypeVar

from untaken._boundary import Boundary, cross
from untaken._calling import blocking, finish
from untaken._delivery.backlog import Item, Record
from untaken._process import process
from untaken._scope import current_scope
from untaken._values import to_json

T = TypeVar("T")
_RECORD_BYTES = 200


def now() -> datetime:
    """The time, in UTC."""
    return _draw("now", lambda: datetime.now(timezone.utc))


def random() -> float:
    """A number from 0 up to, but not including, 1."""
    return _draw("random", _random)


def _draw(name: Literal["now", "random"], live: Callable[[], T]) -> T:
    if (scope := current_scope()) is None:
        return live()
    site = scope.take_site(name)
    value: T = finish(cross(Boundary(name, site, None), blocking, live))
    span_id = scope.span.get_span_context().span_id
    record = Record(
        "untaken.draw", span_id, time.time_ns(), {"untaken.site": site, "untaken.output": to_json(value)[0]}
    )
    process.send(Item(scope.agent.run, process.tracing().resource, None, record, _RECORD_BYTES))
    return value
