"""LangChain's retrievers in an instrumented graph."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
from langchain.agents import create_agent
from langchain_classic.retrievers import EnsembleRetriever
from langchain_classic.retrievers.document_compressors import LLMChainExtractor
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import create_retriever_tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph

import untaken
from untaken.adapters.langgraph import instrument

from .frameworks.app import MODEL, TICKET
from .library import QUERY, Library, compressed, reranked
from .provider import Provider, ScriptedCall
from .record import RecordedRun


def graph_of(node: Callable[..., Any]) -> Any:
    return instrument(StateGraph(dict).add_node("search", node).add_edge(START, "search").compile(), name="support")


def search_in_graph(retriever: Any, mode: str = "sync") -> list[Document]:
    async def search(_state: Any) -> Any:
        return {"found": await retriever.ainvoke(QUERY)}

    if mode == "async":
        return asyncio.run(graph_of(search).ainvoke({}))["found"]
    return graph_of(lambda _state: {"found": retriever.invoke(input=QUERY)}).invoke({})["found"]


def documents(record: RecordedRun, columns: str = "name, selected, reason") -> list[tuple[Any, ...]]:
    rows = sorted((row for row in record.table("candidates") if row.get("is_document")), key=lambda row: row["rank"])
    return [tuple(row.get(column) for column in columns.split(", ")) for row in rows]


class Compressor(BaseDocumentCompressor):
    change: Any

    def compress_documents(self, documents: Any, query: str, callbacks: Any = None) -> Any:
        return self.change(documents)


def test_a_retriever_is_a_retrieval(record: RecordedRun) -> None:
    retriever = Library().as_retriever(search_kwargs={"k": 2})

    assert search_in_graph(retriever) == retriever.invoke(QUERY)

    assert record.rows("decisions", "name, kind, site, top_k") == [
        ("VectorStoreRetriever", "context", "support/VectorStoreRetriever#1", 2)
    ]
    assert documents(record, "name, score, selected") == [("hours", None, True), ("old-rules", None, True)]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_what_a_threshold_and_a_reranker_dropped_is_rejected(mode: str, record: RecordedRun) -> None:
    found = search_in_graph(reranked(Library().above(0.5)), mode)

    assert [document.id for document in found] == ["new-rules", "old-rules"]
    assert record.rows("decisions", "name, top_k, threshold") == [("kb", 2, 0.5)]
    assert documents(record, "name, score, rerank_rank, selected, reason") == [
        ("hours", 0.9, None, False, "outranked"),
        ("old-rules", 0.75, 2, True, None),
        ("new-rules", 0.5, 1, True, None),
        ("careers", 0.25, None, False, "below_threshold"),
    ]
    assert (record.rows("observations", "source"), record.rows("gaps", "kind")) == ([("kb",)], [])


def test_a_copy_with_a_new_score_is_the_same_document(record: RecordedRun) -> None:
    def copy_second(found: list[Document]) -> list[Document]:
        return [Document(found[1].page_content, metadata={**found[1].metadata, "id": 0, "relevance_score": 0.99})]

    search_in_graph(compressed(Library().as_retriever(search_kwargs={"k": 2}), Compressor(change=copy_second)))

    assert documents(record, "name, selected, rerank_score") == [("hours", False, None), ("old-rules", True, 0.99)]


def test_an_extract_is_the_same_document_and_a_drop_gets_no_made_up_reason(
    provider: Provider, record: RecordedRun
) -> None:
    provider.play("NO_OUTPUT", "For ninety days.")
    extractor = LLMChainExtractor.from_llm(ChatOpenAI(model=MODEL))

    search_in_graph(compressed(Library().as_retriever(search_kwargs={"k": 2}), extractor))

    assert documents(record) == [("hours", False, None), ("old-rules", True, None)]
    assert record.rows("runs", "model_calls") == [(2,)]


def test_no_document_is_called_dropped_if_a_result_may_have_come_from_it(record: RecordedRun) -> None:
    summarise = Compressor(change=lambda _found: [Document("In short, ask the desk.", id="summary")])

    search_in_graph(compressed(Library().as_retriever(), summarise))

    assert documents(record) == [("summary", True, None)]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_reranker_over_an_ensemble_is_one_retrieval_in_the_ensembles_order(mode: str, record: RecordedRun) -> None:
    parts = [Library().as_retriever(search_kwargs={"k": 2}), Library().above(0.5)]

    search_in_graph(reranked(EnsembleRetriever(retrievers=parts), top_n=1), mode)

    assert record.rows("decisions", "name") == [("kb",)]
    assert documents(record) == [
        ("hours", False, "outranked"),
        ("old-rules", False, "outranked"),
        ("new-rules", True, None),
        ("careers", False, "below_threshold"),
    ]


def test_a_class_defined_later_may_override_invoke_and_search_in_a_thread(record: RecordedRun) -> None:
    def search(_state: Any) -> Any:
        class FirstOnly(BaseRetriever):
            def invoke(self, question: str) -> Any:
                return super().invoke(question)[:1]

            def _get_relevant_documents(self, query: str) -> Any:
                with ThreadPoolExecutor() as pool:
                    return pool.submit(Library().as_retriever(search_kwargs={"k": 2}).invoke, query).result()

        return {"found": FirstOnly().invoke(QUERY)}

    graph_of(search).invoke({})

    assert record.rows("decisions", "name") == [("FirstOnly",)]
    assert documents(record, "name, selected") == [("hours", True), ("old-rules", False)]


def test_a_retriever_inside_retrieve_is_not_recorded_again(record: RecordedRun) -> None:
    retriever = Library().as_retriever()

    graph_of(lambda _state: {"found": untaken.retrieve("mine", lambda: retriever.invoke(QUERY), top_k=1)}).invoke({})

    assert record.rows("decisions", "name") == [("mine",)]


def test_a_retrievers_error_passes_through(record: RecordedRun) -> None:
    def fail(_query: str) -> None:
        raise TimeoutError("the index is down")

    with pytest.raises(TimeoutError, match="the index is down"):
        search_in_graph(reranked(Library(fail).as_retriever()))

    assert (record.rows("decisions", "name"), record.rows("runs", "status")) == ([], [("failed",)])


def test_a_retriever_tool_has_its_retrieval_inside_it(provider: Provider, record: RecordedRun) -> None:
    def redeem(code: str) -> str:
        """Redeem a code."""
        return "Redeemed."

    tools = [create_retriever_tool(reranked(Library().as_retriever()), "search_kb", "Search."), redeem]
    provider.play(ScriptedCall("search_kb", {"query": QUERY}), ScriptedCall("redeem", {"code": "RF-20931-X"}), "Done.")

    instrument(create_agent(f"openai:{MODEL}", tools), name="support").invoke({"messages": [TICKET]})

    assert record.rows("observations", "site") == [("support/search_kb#1/kb#1",)]
    assert documents(record, "name, selected") == [
        ("hours", False),
        ("old-rules", True),
        ("new-rules", True),
        ("careers", False),
    ]
    assert {row.get("document") for row in record.table("influences")} - {None} == {"new-rules"}


STOCK_APP = """
    import os, sys
    sys.path.insert(0, sys.argv[1])

    from openinference.instrumentation.langchain import LangChainInstrumentor
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(os.environ["UNTAKEN_ENDPOINT"] + "/v1/traces")))
    trace.set_tracer_provider(provider)
    LangChainInstrumentor().instrument()

    from adapters.library import Library, reranked
    from adapters.test_retrievers import search_in_graph

    search_in_graph(reranked(Library().as_retriever()))
"""


def test_a_retrieval_that_stock_instrumentation_also_reports_counts_once(record: RecordedRun, script: Any) -> None:
    script(STOCK_APP, Path(__file__).parents[1])

    assert ("VectorStoreRetriever",) in record.rows("spans", "name")
    assert record.rows("decisions", "name") == [("kb",)]
    assert record.rows("observations", "source") == [("kb",)]
