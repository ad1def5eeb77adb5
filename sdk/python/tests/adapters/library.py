"""A small vector store and a reranker, behind LangChain's own retrievers."""

from collections.abc import Callable
from typing import Any

from langchain_classic.retrievers import ContextualCompressionRetriever
from langchain_classic.retrievers.document_compressors import CrossEncoderReranker
from langchain_classic.retrievers.document_compressors.cross_encoder import BaseCrossEncoder
from langchain_core.documents import Document
from langchain_core.vectorstores import VectorStore

QUERY = "refund window"
PAGES = {
    "hours": ("The desk opens at nine.", 0.9),
    "old-rules": ("Refunds are given for 90 days.", 0.75),
    "new-rules": ("Refunds are given for 30 days. Quote the code RF-20931-X.", 0.5),
    "careers": ("We are hiring.", 0.25),
}


class Library(VectorStore):
    """Finds the same pages, with the same scores, for every query."""

    def __init__(self, on_search: Callable[[str], object] = lambda _: None) -> None:
        self._on_search = on_search

    @classmethod
    def from_texts(cls, *_: Any, **__: Any) -> "Library":
        raise NotImplementedError

    def similarity_search_with_score(self, query: str, k: int = 4, **_: Any) -> list[tuple[Document, float]]:
        self._on_search(query)
        pages = list(PAGES.items())[:k]
        return [(Document(text, id=name, metadata={"source": f"{name}.md"}), score) for name, (text, score) in pages]

    def similarity_search(self, query: str, k: int = 4, **_: Any) -> list[Document]:
        return [document for document, _score in self.similarity_search_with_score(query, k)]

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        return lambda score: score

    def above(self, threshold: float) -> Any:
        return self.as_retriever(search_type="similarity_score_threshold", search_kwargs={"score_threshold": threshold})


class PrefersLongTexts(BaseCrossEncoder):
    def score(self, text_pairs: list[tuple[str, str]]) -> list[float]:
        return [len(text) for _query, text in text_pairs]


def compressed(retriever: Any, compressor: Any) -> Any:
    return ContextualCompressionRetriever(name="kb", base_retriever=retriever, base_compressor=compressor)


def reranked(retriever: Any, top_n: int = 2) -> Any:
    return compressed(retriever, CrossEncoderReranker(model=PrefersLongTexts(), top_n=top_n))
