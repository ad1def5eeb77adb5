"""Records each call of a LangChain retriever as a retrieval.

Retrievers often wrap one another. The outermost one is the retrieval, and is what a replay answers. The searches inside
it only report what they found, which shows what the outer one dropped.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.vectorstores import VectorStore

from untaken._boundary import run_boundary
from untaken._documents import get_member, record_documents
from untaken._observation import open_observation
from untaken._replay import REPLAYING
from untaken._replay.client import replay_client
from untaken._retrieval import RetrievalBoundary, record_query
from untaken._run_context import RunContext, current_run_context
from untaken._serialization import Json
from untaken._sync_async import Caller, call_async, call_sync, run_sync
from untaken._warnings import warn_once

from .._conversation_state import record_initial_state
from .._intercept import intercept
from ._adapter_run import GraphRun
from ._searches import Search, read_retriever_result, read_scored_documents

# This key of a run's state says that its retrievers' calls were recorded. A recording without it is from stock
# instrumentation or an older adapter. It has no step for a retriever, so its replay runs retrievers as ordinary code.
_MARK_KEY = "has_retrieval_steps"


@cache
def install() -> None:
    _wrap_class_and_subclasses(BaseRetriever, {"invoke": _invoke, "ainvoke": _ainvoke})
    # A store's retriever throws away the scores, and the documents under its threshold. These methods have both.
    scored_searches: dict[str, Callable[..., Any]] = {
        "_similarity_search_with_relevance_scores": _search_with_scores,
        "_asimilarity_search_with_relevance_scores": _asearch_with_scores,
    }
    _wrap_class_and_subclasses(VectorStore, scored_searches)


def mark_run() -> None:
    """Notes in the current run that a replay of it can answer its retrievers."""
    record_initial_state(_MARK_KEY, _should_record())


def _should_record() -> bool:
    return not REPLAYING or get_member(replay_client.current_turn().state, _MARK_KEY) is True


def _wrap_class_and_subclasses(base: Any, wrappers: dict[str, Callable[..., Any]]) -> None:
    """Wraps these methods wherever they are defined, now or later. `EnsembleRetriever` has its own `invoke`."""

    def wrap_own_methods(owner: type) -> None:
        for name, wrapper in wrappers.items():
            if inspect.isfunction(vars(owner).get(name)):
                intercept(owner, name, _context_in_graph, wrapper)

    own_hook = vars(base).get("__init_subclass__")

    def wrap_new_subclass(subclass: Any, /, **kwargs: Any) -> None:
        if own_hook is None:
            super(base, subclass).__init_subclass__(**kwargs)
        else:
            own_hook.__func__(subclass, **kwargs)
        wrap_own_methods(subclass)

    base.__init_subclass__ = classmethod(wrap_new_subclass)
    for owner in _class_and_subclasses(base):
        wrap_own_methods(owner)


def _class_and_subclasses(base: Any) -> Iterator[type]:
    yield base
    for subclass in base.__subclasses__():
        yield from _class_and_subclasses(subclass)


def _context_in_graph() -> RunContext | None:
    if GraphRun.current_outside_model_call() is None or not _should_record():
        return None
    return current_run_context()


def _invoke(run_context: RunContext, invoke: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return run_sync(_RetrieverCall.of(invoke, args, kwargs).run(call_sync, run_context))


async def _ainvoke(run_context: RunContext, ainvoke: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return await _RetrieverCall.of(ainvoke, args, kwargs).run(call_async, run_context)


def _search_with_scores(run_context: RunContext, search: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return run_sync(_report_scores(call_sync, run_context, partial(search, *args, **kwargs)))


async def _asearch_with_scores(
    run_context: RunContext, search: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    return await _report_scores(call_async, run_context, partial(search, *args, **kwargs))


async def _report_scores(caller: Caller, run_context: RunContext, search: Callable[[], Any]) -> Any:
    """Tells the enclosing retriever what a store found. A search that is outside any retriever is not recorded."""
    if run_context.inner_searches is None:
        return await caller(search)
    # A store's method may call its base class's, and only the outer result counts.
    with replace(run_context, inner_searches=[]).activate():
        pairs = await caller(search)
    if isinstance(pairs, list):
        run_context.inner_searches.append(read_scored_documents(pairs))
    return pairs


@dataclass(frozen=True)
class _RetrieverCall:
    retriever: object
    source: str
    query: object
    keyword_arguments: dict[str, Any]
    invoke: Callable[[], Any]

    @classmethod
    def of(cls, method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> "_RetrieverCall":
        arguments = dict(zip(("self", "input", "config"), args, strict=False)) | kwargs
        retriever = arguments.get("self")
        run_name = get_member(arguments.get("config"), "run_name")
        source = str(run_name or get_member(retriever, "name") or type(retriever).__name__)
        return cls(retriever, source, arguments.get("input"), kwargs, partial(method, *args, **kwargs))

    async def run(self, caller: Caller, run_context: RunContext) -> Any:
        if run_context.inner_searches is None:
            return await self._run_as_retrieval(caller, run_context)

        inner_searches: list[Search] = []
        with replace(run_context, inner_searches=inner_searches).activate():
            returned = await caller(self.invoke)
        search = self._read(returned, inner_searches)
        if search is not None:
            run_context.inner_searches.append(search)
        return returned

    async def _run_as_retrieval(self, caller: Caller, run_context: RunContext) -> Any:
        inner_searches: list[Search] = []
        with open_observation(run_context, self.source, inner_searches) as observation:
            record_query(observation.recorder, self.query)
            if run_context.action is not None or run_context.is_in_observation:
                # The enclosing step is the boundary. A replay gets here only if it chose to run that step's code.
                returned = await caller(self.invoke)
            else:
                boundary = _RetrieverBoundary(observation.site, self.invoke, None, self.query)
                returned = await run_boundary(boundary, caller, self.invoke)
            observation.record_value(returned)

            search = self._read(returned, inner_searches)
            if search is not None:
                search.cutoffs.record(observation.recorder)
                record_documents(observation.recorder, search.documents)
            return returned

    def _read(self, returned: object, inner_searches: list[Search]) -> Search | None:
        if not isinstance(returned, (list, tuple)):
            return None
        try:
            return read_retriever_result(self.retriever, self.keyword_arguments, returned, inner_searches)
        except Exception as error:
            warn_once(f"the documents of {self.source!r} could not be read ({type(error).__name__}).")
            return None


class _RetrieverBoundary(RetrievalBoundary):
    """Its value is what the retriever returned. An intervention may give texts or plain objects in its place."""

    def decode_value(self, answer: Json) -> list[Any]:
        value = answer["value"]
        if value is None:
            return []
        return [_to_document(item) for item in (value if isinstance(value, list) else [value])]


def _to_document(item: Any) -> Any:
    if isinstance(item, str):
        return Document(item)
    if not isinstance(item, dict) or not item.keys() & {"page_content", "text"}:
        return item
    if item.get("type") == "Document":
        # A subclass of `Document` may have more fields, which the app then reads as attributes.
        document = Document(item["page_content"], id=item.get("id"), metadata=item.get("metadata") or {})
        return document.model_copy(update={key: item[key] for key in item.keys() - Document.model_fields.keys()})

    fields = dict(item)
    text = fields.pop("page_content" if "page_content" in fields else "text")
    document_id = fields.pop("id", None)
    metadata = fields.pop("metadata", None) or {}
    return Document(str(text), id=document_id, metadata=fields | metadata)
