"""The SDK's side of the protocol in sdk/REPLAY.md.

The engine does the matching, the interventions and the statistics. The SDK only asks it what to do at each boundary.
"""

import os
from typing import Final

REPLAY_VARIABLE: Final = "UNTAKEN_REPLAY"

# The variable is read once, so that nothing the app does can take a process out of replay.
REPLAYING: Final = REPLAY_VARIABLE in os.environ
ENGINE_ADDRESS: Final = os.environ.get(REPLAY_VARIABLE, "")
"""`HOST:PORT/SECRET`."""


class Stop(BaseException):
    """Ends a rollout. `except Exception` does not catch it, and if it is caught, the next boundary raises it again."""


def is_replay() -> bool:
    """Returns true if `untaken replay`, `untaken blame` or `untaken gate` started this process.

    Use it to skip a side effect that is outside any tool.
    """
    return REPLAYING
