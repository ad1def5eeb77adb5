"""Plays a turn on a graph that was named as the entry point."""

from types import ModuleType
from typing import Any

from langgraph.pregel import Pregel

from untaken._replay.client import RolloutTurn
from untaken._replay.entry_point import EntryPoint, InvalidEntryPoint

from ._stored_replies import restore_messages


def make_entry_point(graph: Pregel[Any, Any, Any, Any], _: ModuleType) -> EntryPoint:
    if not hasattr(graph, "_uninstrumented"):
        raise InvalidEntryPoint("is not instrumented: name the graph that `instrument` returned")

    def play(turn: RolloutTurn) -> Any:
        if turn.has_only_user_text:
            graph_input = {"messages": [("user", turn.user_texts[-1])]}
        else:
            graph_input = restore_messages(turn.input)
        # `ainvoke` can run both sync and async nodes.
        return graph.ainvoke(graph_input, {"configurable": {"thread_id": turn.session or "replay"}})

    return play
