"""Records the runs of a Pydantic AI agent."""

from ._capability import instrument

__all__ = ["instrument"]
