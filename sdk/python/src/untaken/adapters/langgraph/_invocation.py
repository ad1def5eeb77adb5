"""One invocation of a graph, and the bookmark with which a later invocation continues the same run."""

import uuid
from collections.abc import AsyncGenerator, Generator, Iterator, Mapping
from contextlib import aclosing, closing, contextmanager
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot

from untaken._replay import REPLAYING

from .._conversation_state import record_initial_state
from .._options import Options
from . import _interrupts, _retrievers, _storage
from ._adapter_run import GraphRun

# The bookmark is a pending write of the checkpoint at which the graph stopped. No task has its id, so it never
# reaches the graph's state, and it lasts exactly as long as the thread can be resumed.
_CHANNEL = "untaken.bookmark"


class _BookmarkWrite(NamedTuple):
    """The arguments of a checkpointer's `put_writes`."""

    config: RunnableConfig
    writes: list[tuple[str, Any]]
    task_id: str


class Invocation:
    def __init__(
        self,
        graph: Pregel[Any, Any, Any, Any],
        input: object,
        config: RunnableConfig | None,
        arguments: Mapping[str, Any],
        options: Options,
        tools: Mapping[str, BaseTool],
    ) -> None:
        self.graph = graph
        self._input = input
        self._options = options
        self._tools = tools
        self._stream_mode = arguments.get("stream_mode") or graph.stream_mode
        configurable = {**(graph.config or {}).get("configurable", {}), **ensure_config(config)["configurable"]}
        self._thread_id = configurable.get("thread_id")
        self.config: RunnableConfig = {"configurable": {"checkpoint_ns": "", **configurable}}
        """Selects the checkpoint at which this invocation starts."""
        self.thread: RunnableConfig = {"configurable": {**configurable, "checkpoint_ns": "", "checkpoint_id": None}}
        """Selects the latest checkpoint of the thread."""
        self.is_resume = input is None or isinstance(input, Command)
        # A graph inside another is saved, and resumed, by the outer one.
        is_saved = self._thread_id is not None and not configurable.get("checkpoint_ns")
        self.saver: BaseCheckpointSaver[Any] | None = None
        if is_saved and isinstance(graph.checkpointer, BaseCheckpointSaver):
            self.saver = _storage.saver_for(graph.checkpointer)
        self.is_new_turn = self.saver is not None and not self.is_resume
        """True if the invocation starts a new turn, from whatever state the thread has."""
        if REPLAYING and self.saver is not None:
            _storage.restore(graph, self.saver, self.thread)
        self.was_abandoned = False
        """True if the consumer stopped reading the stream before the graph had stopped."""
        self._pause_count = 0

    @contextmanager
    def open(self, checkpoint: CheckpointTuple | None, initial_state: StateSnapshot | None) -> Iterator[None]:
        # A graph can pause several times at one checkpoint. The bookmark with the highest number is the latest.
        self._pause_count, token = max(_bookmarks(checkpoint), default=(0, None))
        session = None if self._thread_id is None else str(self._thread_id)
        self._adapter_run = GraphRun(self._options, self._tools)
        with self._adapter_run.open(name=self.graph.name, input=self._input, session=session, token=token):
            record_initial_state(_storage.STATE_KEY, initial_state.values if initial_state else None)
            _retrievers.mark_run()
            if isinstance(self._input, Command):
                _interrupts.record_resume_value(self._adapter_run, self._input.resume)
            yield

    def record_chunk(self, chunk: object) -> None:
        """Keeps the latest state as the run's output, if states are streamed at all."""
        match chunk:
            case {"type": "values", "ns": (), "data": state} | ("values", state) | ((), "values", state):
                self._adapter_run.output = state
            case _ if self._stream_mode == "values":
                self._adapter_run.output = chunk

    def pause_if_unfinished(self, state: StateSnapshot) -> _BookmarkWrite | None:
        """If the graph stopped before its end, pauses the run and returns the write that stores its bookmark."""
        is_at_breakpoint = bool(state.next) and not self.was_abandoned
        if not state.interrupts and not is_at_breakpoint:
            self._adapter_run.output = state.values
            return None
        for task in state.tasks:
            _interrupts.record_node_interrupts(self._adapter_run, task.name, task.interrupts)
        numbered_token = [self._pause_count + 1, self._adapter_run.pause()]
        return _BookmarkWrite(state.config, [(_CHANNEL, numbered_token)], str(uuid.uuid4()))


def _bookmarks(checkpoint: CheckpointTuple | None) -> list[tuple[int, str | None]]:
    """The checkpoint's bookmarks, each as the number of its pause and its token."""
    if checkpoint is None or not checkpoint.pending_writes:
        return []
    return [(value[0], value[1]) for _task_id, channel, value in checkpoint.pending_writes if channel == _CHANNEL]


def _is_edit_after_pause(checkpoint: CheckpointTuple) -> bool:
    """True if `update_state` made this checkpoint, so that the bookmark is in an earlier one."""
    return checkpoint.metadata.get("source") == "update" and not _bookmarks(checkpoint)


def record_stream(invocation: Invocation, chunks: Generator[Any, None, None]) -> Generator[Any, None, None]:
    graph = invocation.graph
    saver = invocation.saver
    checkpoint = saver.get_tuple(invocation.config) if saver and invocation.is_resume else None
    while saver and checkpoint and checkpoint.parent_config and _is_edit_after_pause(checkpoint):
        checkpoint = saver.get_tuple(checkpoint.parent_config)
    initial_state = graph.get_state(invocation.config) if invocation.is_new_turn else None
    with invocation.open(checkpoint, initial_state):
        try:
            with closing(chunks):
                for chunk in chunks:
                    invocation.record_chunk(chunk)
                    yield chunk
        except GeneratorExit:
            invocation.was_abandoned = True  # A consumer may leave as soon as it sees the interrupt.
        if saver:
            write = invocation.pause_if_unfinished(graph.get_state(invocation.thread))
            if write is not None:
                saver.put_writes(*write)


async def arecord_stream(invocation: Invocation, chunks: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    graph = invocation.graph
    saver = invocation.saver
    checkpoint = await saver.aget_tuple(invocation.config) if saver and invocation.is_resume else None
    while saver and checkpoint and checkpoint.parent_config and _is_edit_after_pause(checkpoint):
        checkpoint = await saver.aget_tuple(checkpoint.parent_config)
    initial_state = await graph.aget_state(invocation.config) if invocation.is_new_turn else None
    with invocation.open(checkpoint, initial_state):
        try:
            async with aclosing(chunks):
                async for chunk in chunks:
                    invocation.record_chunk(chunk)
                    yield chunk
        except GeneratorExit:
            invocation.was_abandoned = True
        if saver:
            write = invocation.pause_if_unfinished(await graph.aget_state(invocation.thread))
            if write is not None:
                await saver.aput_writes(*write)
