"""What the SDK has to tell the app's developer. It logs, since `warnings` can be set to raise."""

import logging
from functools import lru_cache

log = logging.getLogger("untaken")


@lru_cache(maxsize=256)
def warn_once(message: str) -> None:
    log.warning("untaken: %s", message)
