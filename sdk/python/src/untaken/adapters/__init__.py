"""Adapters for agent frameworks. Each module has one function, `instrument`, and needs only its own framework."""

from ._options import Options

__all__ = ["Options"]
