"""Makes each invocation of a graph one part of a run."""

from collections.abc import AsyncGenerator, Iterator
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from typing_extensions import Unpack

from untaken._replay import REPLAYING

from .._compatibility import try_install
from .._generators import aisolate_context, isolate_context
from .._options import Options, validate_options

G = TypeVar("G", bound=Pregel[Any, Any, Any, Any])


def instrument(graph: G, /, **options: Unpack[Options]) -> G:
    """Returns a copy of a compiled graph whose runs are recorded, and whose tool calls are checked by `policy`.

    Use the copy as you would use the graph. `untaken.adapters.Options` describes the options.
    """
    base: Any = getattr(graph, "_uninstrumented", type(graph))
    validate_options(options)
    subclass: Any
    if _try_install(options):
        subclass = _recording_subclass(base, graph, options)
    else:
        subclass = _unrecorded_subclass(base, options)
    subclass._uninstrumented = base
    subclass.__name__ = base.__name__
    copy = graph.copy()
    copy.__class__ = subclass
    return copy


def _try_install(options: Options) -> bool:
    return try_install("LangGraph", _install, options)


def _install() -> None:
    from . import _invocation, _models, _retrievers, _tools  # noqa: F401  Another version may lack what they import.

    _models.install()
    _retrievers.install()
    _tools.install()
    if REPLAYING:
        from . import _resuming, _storage

        _storage.install()
        _resuming.install()


def _recording_subclass(base: Any, graph: Pregel[Any, Any, Any, Any], options: Options) -> type:
    """Overrides `stream` and `astream`, which every other way to run a graph calls.

    It is a subclass, and not a wrapper, because `with_config` copies a graph and keeps only its class.
    """
    from ._invocation import Invocation, arecord_stream, record_stream
    from ._tools import find_tools

    tools = find_tools(graph)

    class Instrumented(base):  # type: ignore[misc]
        def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
            chunks = super().stream(input, config, **kwargs)
            invocation = Invocation(self, input, config, kwargs, options, tools)
            return isolate_context(record_stream(invocation, chunks))

        def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AsyncGenerator[Any, None]:
            chunks = super().astream(input, config, **kwargs)
            invocation = Invocation(self, input, config, kwargs, options, tools)
            return aisolate_context(arecord_stream(invocation, chunks))

    return Instrumented


def _unrecorded_subclass(base: Any, options: Options) -> type:
    """Records nothing, and refuses to run inside a workflow that has a policy."""

    class Unrecorded(base):  # type: ignore[misc]
        def stream(self, *args: Any, **kwargs: Any) -> Any:
            _try_install(options)
            return super().stream(*args, **kwargs)

        def astream(self, *args: Any, **kwargs: Any) -> Any:
            _try_install(options)
            return super().astream(*args, **kwargs)

    return Unrecorded
