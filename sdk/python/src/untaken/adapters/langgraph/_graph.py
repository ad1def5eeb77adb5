"""Makes each invocation of a graph one part of a run."""

from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import aclosing, closing
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from typing_extensions import Unpack

from .._options import Options, checked
from .._streams import aisolated, isolated
from . import _models, _resuming, _storage, _tools
from ._invocation import Invocation

G = TypeVar("G", bound=Pregel[Any, Any, Any, Any])


def instrument(graph: G, /, **options: Unpack[Options]) -> G:
    """Returns a copy of a compiled graph whose runs are recorded, and checked by `policy`."""
    checked(options)
    for module in (_models, _tools, _storage, _resuming):
        module.install()
    tools = _tools.found_in(graph)
    base: Any = getattr(graph, "_uninstrumented", type(graph))

    # Every other way to run a graph goes through these two, and a subclass outlives `with_config` and `copy`.
    class Instrumented(base):  # type: ignore[misc]
        _uninstrumented = base

        def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
            chunks = super().stream(input, config, **kwargs)
            return isolated(_recorded(Invocation(self, input, config, kwargs, options, tools), chunks))

        def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AsyncGenerator[Any, None]:
            chunks = super().astream(input, config, **kwargs)
            return aisolated(_arecorded(Invocation(self, input, config, kwargs, options, tools), chunks))

    Instrumented.__name__ = base.__name__
    copy = graph.copy()
    copy.__class__ = Instrumented
    return copy


def _recorded(invocation: Invocation, chunks: Generator[Any, None, None]) -> Generator[Any, None, None]:
    graph, saver = invocation.graph, invocation.saver
    saved = saver.get_tuple(invocation.config) if saver and invocation.resumes else None
    while saver and saved and (earlier := invocation.before_edit(saved)):
        saved = saver.get_tuple(earlier)
    with invocation.opened(saved, graph.get_state(invocation.config) if invocation.takes_over else None):
        try:
            with closing(chunks):
                for chunk in chunks:
                    invocation.saw(chunk)
                    yield chunk
        except GeneratorExit:
            invocation.was_left = True  # A consumer may leave as soon as it sees the interrupt.
        if saver and (write := invocation.bookmark(graph.get_state(invocation.thread))):
            saver.put_writes(*write)


async def _arecorded(invocation: Invocation, chunks: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    graph, saver = invocation.graph, invocation.saver
    saved = await saver.aget_tuple(invocation.config) if saver and invocation.resumes else None
    while saver and saved and (earlier := invocation.before_edit(saved)):
        saved = await saver.aget_tuple(earlier)
    with invocation.opened(saved, await graph.aget_state(invocation.config) if invocation.takes_over else None):
        try:
            async with aclosing(chunks):
                async for chunk in chunks:
                    invocation.saw(chunk)
                    yield chunk
        except GeneratorExit:
            invocation.was_left = True
        if saver and (write := invocation.bookmark(await graph.aget_state(invocation.thread))):
            await saver.aput_writes(*write)
