"""Records a LangGraph graph, whether `create_agent` made it or it was built by hand."""

from ._graph import instrument

__all__ = ["instrument"]
