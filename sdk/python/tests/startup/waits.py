"""Imported by a script, this gives it a clock that moves only when a wait of the main thread runs out.

`time.monotonic()` is then how long the script was held up, whatever the machine's speed. Requests get no time limit,
so a script that waits for one to a silent server never ends.
"""

import multiprocessing.connection
import threading
import time
from types import SimpleNamespace

from untaken._delivery import endpoint

_wait = threading.Condition.wait
_sleep = time.sleep
_now = 0.0


def _count(seconds: float) -> None:
    global _now
    if threading.current_thread() is threading.main_thread():
        _now += seconds


def _clock() -> float:
    return _now if threading.current_thread() is threading.main_thread() else time.perf_counter()


def _counted_wait(self: threading.Condition, timeout: float | None = None) -> bool:
    if not (is_woken := _wait(self, timeout)):
        _count(max(timeout or 0, 0))
    return is_woken


def _counted_sleep(seconds: float) -> None:
    _sleep(seconds)
    _count(seconds)


threading.Condition.wait = _counted_wait
time.sleep = _counted_sleep
time.monotonic = threading._time = _clock
# A pool that is being ended polls its queue until a deadline has passed, which on a stopped clock is never.
multiprocessing.connection.time = SimpleNamespace(monotonic=time.perf_counter, sleep=_sleep)
endpoint._TIMEOUT = None
