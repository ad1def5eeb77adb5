"""Plays a turn on a graph that was named as the entry point."""

from types import ModuleType
from typing import Any

from langgraph.pregel import Pregel

from untaken._replay.engine import Start
from untaken._replay.runner import Entry, Unusable

from ._served import revived


def entry(graph: Pregel[Any, Any, Any, Any], _: ModuleType) -> Entry:
    if not hasattr(graph, "_uninstrumented"):
        raise Unusable("is not instrumented: name the graph that `instrument` returned")

    def play(start: Start) -> Any:
        given = {"messages": [("user", start.said[-1])]} if start.input is None and start.said else revived(start.input)
        # The async way runs sync nodes too.
        return graph.ainvoke(given, {"configurable": {"thread_id": start.session or "replay"}})

    return play
