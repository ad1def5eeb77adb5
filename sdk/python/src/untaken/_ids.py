"""Trace ids that are ULIDs, and span ids that an app's `random.seed` cannot repeat."""

import os
import random
import time

from opentelemetry.sdk.trace.id_generator import IdGenerator

_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


class Ids(IdGenerator):
    def generate_trace_id(self) -> int:
        return (time.time_ns() // 1_000_000) << 80 | _random.getrandbits(80)

    def generate_span_id(self) -> int:
        return _random.getrandbits(64) or 1


ids = Ids()
