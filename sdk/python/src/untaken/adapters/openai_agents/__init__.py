"""Records the runs of the OpenAI Agents SDK, with their hand-offs and agents as tools."""

from ._runner import InstrumentedRunner, instrument

__all__ = ["InstrumentedRunner", "instrument"]
