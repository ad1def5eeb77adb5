"""Warnings for the app's developer. They are logged, because the `warnings` module can be configured to raise."""

import logging
from functools import lru_cache

logger = logging.getLogger("untaken")


@lru_cache(maxsize=256)
def warn_once(message: str) -> None:
    """Logs a warning, unless the same message was logged recently."""
    logger.warning("untaken: %s", message)
