"""Generates trace ids that are ULIDs, and span ids."""

import os
import random
import time

from opentelemetry.sdk.trace.id_generator import IdGenerator

_ULID_RANDOM_BITS = 80

# The SDK has its own generator, so that an app which calls `random.seed` does not repeat ids.
_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


class UlidGenerator(IdGenerator):
    def generate_trace_id(self) -> int:
        milliseconds = time.time_ns() // 1_000_000
        return (milliseconds << _ULID_RANDOM_BITS) | _random.getrandbits(_ULID_RANDOM_BITS)

    def generate_span_id(self) -> int:
        # Zero is not a valid span id.
        return _random.getrandbits(64) or 1


id_generator = UlidGenerator()
