"""Records a search for documents: an observation that also lists what was found, kept and dropped."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

from untaken._boundary import AppCode, run_boundary
from untaken._documents import FoundDocument, read_document, record_documents, to_score
from untaken._observation import ObservationBoundary, open_observation
from untaken._replay.documents import restore_documents
from untaken._run import run_step
from untaken._run_context import RunContext
from untaken._serialization import Json, to_line
from untaken._shapes import LIST_TYPES
from untaken._span_recorder import SpanRecorder
from untaken._sync_async import Caller, call_async, call_sync, run_sync
from untaken._warnings import warn_once

T = TypeVar("T")

# A query may be a whole message from the user, so it gets more room than a line.
_MAX_QUERY_BYTES = 64 << 10


def retrieve(
    source: str,
    search: Callable[[], Iterable[T]] | Iterable[T],
    *,
    query: str | None = None,
    top_k: int | None = None,
    threshold: float | None = None,
    describe: Callable[[T], Mapping[str, object]] | None = None,
    simulator: Callable[[], Iterable[T]] | None = None,
) -> list[T]:
    """Records a search for documents, and returns those that `threshold` and `top_k` keep, in their order.

    Args:
        source: What was searched. `consume` and a replay's interventions refer to the retrieval by this name.
        search: A function that returns the documents, best first, or the documents themselves. A replay skips a
            function. A document is a text, a dict, an object such as LangChain's or LlamaIndex's, or a pair of one of
            those and its score.
        query: What was searched for.
        top_k: The most documents to keep.
        threshold: The least score that a kept document has. A document with no score passes.
        describe: Gives the `id`, `source`, `text` and `score` of a document whose fields have other names.
        simulator: Under replay, returns other documents that the search might have found.
    """
    retrieval = _Retrieval(source, search, query, Cutoffs.checked(top_k, threshold), describe, simulator)
    kept: list[T] = run_sync(run_step(source, partial(retrieval.run, call_sync)))
    return kept


async def aretrieve(
    source: str,
    search: Callable[[], Awaitable[Iterable[T]]],
    *,
    query: str | None = None,
    top_k: int | None = None,
    threshold: float | None = None,
    describe: Callable[[T], Mapping[str, object]] | None = None,
    simulator: Callable[[], Iterable[T] | Awaitable[Iterable[T]]] | None = None,
) -> list[T]:
    """The async form of `retrieve`. It awaits `search()`."""
    retrieval = _Retrieval(source, search, query, Cutoffs.checked(top_k, threshold), describe, simulator)
    kept: list[T] = await run_step(source, partial(retrieval.run, call_async))
    return kept


@dataclass(frozen=True)
class Cutoffs:
    """The limits on which documents are kept."""

    top_k: int | None = None
    threshold: float | None = None

    @classmethod
    def checked(cls, top_k: object, threshold: object) -> "Cutoffs":
        """Leaves out a limit that makes no sense, with a warning."""
        count = int(top_k) if isinstance(top_k, Integral) and int(top_k) >= 0 else None
        if count is None and top_k is not None:
            warn_once("a retrieval's `top_k` must be a whole number from 0, so it is ignored.")
        least_score = to_score(threshold)
        if least_score is None and threshold is not None:
            warn_once("a retrieval's `threshold` must be a finite number, so it is ignored.")
        return cls(count, least_score)

    def is_below_threshold(self, document: FoundDocument) -> bool:
        return self.threshold is not None and document.score is not None and document.score < self.threshold

    def apply(self, documents: list[FoundDocument]) -> None:
        kept_count = 0
        for document in documents:
            if self.is_below_threshold(document):
                document.drop("below_threshold")
            elif self.top_k is not None and kept_count >= self.top_k:
                document.drop("outranked")
            else:
                kept_count += 1

    def record(self, recorder: SpanRecorder) -> None:
        recorder.set_attribute("untaken.retrieval.top_k", self.top_k)
        recorder.set_float_attribute("untaken.retrieval.threshold", self.threshold)


def record_query(recorder: SpanRecorder, query: object) -> None:
    recorder.set_payload_line("untaken.retrieval.query", query, _MAX_QUERY_BYTES)


class RetrievalBoundary(ObservationBoundary):
    """Its value is all that the search found, so that a replay applies the code's present cut-offs."""

    def __init__(self, site: str, search: object, simulator: AppCode | None, query: object) -> None:
        super().__init__(site, search, simulator)
        self._query = query

    def question(self) -> Json:
        question = super().question()
        if self._query is not None:
            question["query"] = to_line(self._query, _MAX_QUERY_BYTES).text
        return question

    def decode_value(self, answer: Json) -> Any:
        return restore_documents(super().decode_value(answer))


@dataclass(frozen=True)
class _Retrieval:
    source: str
    search: object
    query: str | None
    cutoffs: Cutoffs
    describe: Callable[[Any], object] | None
    simulator: AppCode | None

    async def run(self, caller: Caller, run_context: RunContext) -> Any:
        search = _collecting(self.search) if callable(self.search) else _collect(self.search)
        fetch = search if callable(search) else lambda: search
        simulator = self.simulator and _collecting(self.simulator)

        # A retriever that an adapter sees inside `search` is part of this retrieval, and is not recorded again.
        with open_observation(run_context, self.source, inner_searches=[]) as observation:
            record_query(observation.recorder, self.query)
            boundary = RetrievalBoundary(observation.site, search, simulator, self.query)
            found = _collect(await run_boundary(boundary, caller, fetch))
            observation.record_value(found)
            if not isinstance(found, LIST_TYPES):
                warn_once(f"the search of {self.source!r} gave no list, so it is returned as it is, with no cut-off.")
                return found

            documents = [self._read(original) for original in found]
            self.cutoffs.apply(documents)
            self.cutoffs.record(observation.recorder)
            record_documents(observation.recorder, documents)
            return [document.original for document in documents if document.is_kept]

    def _read(self, original: object) -> FoundDocument:
        if self.describe is None:
            return read_document(original)
        try:
            return replace(read_document(self.describe(original)), original=original)
        except Exception as error:
            warn_once(f"`describe` raised {type(error).__name__}, so a document of {self.source!r} is read without it.")
            return read_document(original)


def _collect(found: object) -> object:
    """Reads an iterator into a list, because the documents are both recorded and returned."""
    return list(found) if isinstance(found, Iterator) else found


def _collecting(search: AppCode) -> AppCode:
    """Makes a generator's search happen inside the step, and not when its documents are first read."""

    def search_and_collect() -> object:
        return _collect(search())

    # A replay finds the documents' type in the annotations of the function that this one wraps.
    search_and_collect.__wrapped__ = search  # type: ignore[attr-defined]
    return search_and_collect
