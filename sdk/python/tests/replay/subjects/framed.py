"""The agent of the adapters' tests, on the framework that the environment names."""

import os
from importlib import import_module

from adapters.shop import options
from replay.subjects import billing

_MODULE, _NAME, _MODE = os.environ["APP"].split()
_App = getattr(import_module(_MODULE), _NAME)


def run():
    """It goes on whatever is raised, as a careless app would."""
    for _ in range(2):
        try:
            return _App(_MODE, billing.tools(), options()).start()
        except Exception:
            raise
        except BaseException:
            continue
    return None
