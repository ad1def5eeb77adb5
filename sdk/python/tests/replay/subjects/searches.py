"""Agents that search a library, and note what they were given."""

import os

from langchain.agents import create_agent
from langchain_classic.retrievers.document_compressors import LLMChainExtractor
from langchain_core.tools import create_retriever_tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph

import untaken
from adapters.frameworks.app import MODEL
from adapters.library import Library, compressed, reranked
from replay.subjects import ledger
from untaken.adapters.langgraph import instrument

library = Library(lambda _query: ledger.note("search"))
model = ChatOpenAI(model=MODEL, max_retries=0)


def _graph_over(retriever):
    def answer(state):
        found = retriever.invoke(os.environ.get("QUERY") or state["question"])
        ledger.note([(type(document).__name__, document.id, document.page_content[:7]) for document in found])
        return {"reply": model.invoke([state["question"], *(document.page_content for document in found)]).text}

    return instrument(StateGraph(dict).add_node(answer).add_edge(START, "answer").compile(), name="support")


reranking = _graph_over(reranked(library.above(0.5), top_n=1))
extracting = _graph_over(compressed(library.as_retriever(search_kwargs={"k": 1}), LLMChainExtractor.from_llm(model)))

with_tool = instrument(
    create_agent(model, [create_retriever_tool(library.as_retriever(), "search_kb", "Search.")]),
    tools=[untaken.Tool("search_kb", effect="read")],
)


@untaken.workflow("support")
def by_hand(question):
    top_k = int(os.environ.get("TOP_K", 1))
    kept = untaken.retrieve("kb", lambda: library.similarity_search_with_score(question), query=question, top_k=top_k)
    ledger.note([(type(pair).__name__, type(pair[0]).__name__, pair[0].id) for pair in kept])
