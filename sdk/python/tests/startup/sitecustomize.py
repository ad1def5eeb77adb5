"""Runs first in each Python that the tests start.

A quarter of the time that a framework takes to import goes in looking for garbage among its new classes.
"""

import gc

gc.set_threshold(200_000)
