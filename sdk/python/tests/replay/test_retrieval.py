"""Retrievals under the real engine."""

import importlib
import json

import pytest

from adapters.library import QUERY
from adapters.provider import ScriptedCall

INPUT = {"question": QUERY}
GIVEN = "[('Document', 'new-rules', 'Refunds')]"


@pytest.fixture
def searches(provider):
    """Its model needs the provider's address."""
    return importlib.import_module("replay.subjects.searches")


@pytest.fixture
def fixture(searches, lab, provider, ledger):
    provider.play("Thirty days.")
    fixture = lab.record(lambda: searches.reranking.invoke(INPUT))
    assert ledger.take() == ["search", GIVEN]
    provider.respond_with(lambda _request: "Something else.")
    return fixture


def test_a_retriever_is_answered_from_the_record(fixture, ledger):
    fixture.assert_follows_record("searches:reranking")

    assert set(ledger.take()) == {GIVEN}


@pytest.mark.parametrize(
    ("flags", "given"),
    [
        (["--drop", "kb"], "[]"),
        (["--context", "kb=Nothing is refunded."], "[('Document', None, 'Nothing')]"),
        (["--context", 'kb=[{"id": "draft", "text": "Anything goes."}]'], "[('Document', 'draft', 'Anythin')]"),
    ],
)
def test_an_intervention_changes_the_documents(flags, given, fixture, ledger):
    fixture.compare("searches:reranking", *flags, rollouts=1)

    assert set(ledger.take()) == {GIVEN, given}


def test_another_query_never_gets_the_recorded_documents(fixture, ledger):
    report = fixture.replay("searches:reranking", QUERY="opening hours")

    assert "the query changed" in str(report["departure"])
    assert ledger.take() == []
    fixture.replay("searches:reranking", "--live-reads", QUERY="opening hours")
    assert "search" in ledger.take()
    fixture.assert_follows_record("searches:reranking", "--variable", "refund window|hours", QUERY="hours")


def test_a_personal_value_in_a_query_is_replaced_as_it_is_in_the_input(searches, lab):
    fixture = lab.record(lambda: searches.by_hand("refunds for dana.whitfield@example.com"))

    assert "whitfield" not in fixture.path.read_text()
    fixture.assert_follows_record("searches:by_hand")


@pytest.mark.parametrize("has_retrieval_steps", [True, False])
def test_a_retriever_that_calls_a_model_replays_with_or_without_a_step_of_its_own(
    has_retrieval_steps, searches, lab, provider, ledger, monkeypatch
):
    if not has_retrieval_steps:
        monkeypatch.setattr("untaken.adapters.langgraph._retrievers._should_record", lambda: False)
    provider.play("At nine.", "It opens at nine.")
    fixture = lab.record(lambda: searches.extracting.invoke(INPUT))
    (turn,) = json.loads(fixture.path.read_text())["turns"]
    assert ("support/kb#1" in [step["site"] for step in turn["steps"]]) == has_retrieval_steps
    ledger.take()

    fixture.assert_follows_record("searches:extracting")

    assert ("search" in ledger.take()) != has_retrieval_steps


def test_a_retriever_tool_searches_only_if_the_tool_runs_live(searches, lab, provider, ledger):
    provider.play(ScriptedCall("search_kb", {"query": QUERY}), "Done.")
    fixture = lab.record(lambda: searches.with_tool.invoke({"messages": [QUERY]}))
    assert ledger.take() == ["search"]

    fixture.assert_follows_record("searches:with_tool")
    assert ledger.take() == []

    provider.respond_with(lambda _request: "Done.")
    other_call = 'choose_tool#1=search_kb:{"query": "hours"}'
    fixture.compare("searches:with_tool", "--substitute", other_call, "--live-reads", rollouts=1)
    assert ledger.take() == ["search"]


def test_documents_come_back_as_their_own_type_and_get_the_codes_present_cutoff(searches, lab, ledger):
    fixture = lab.record(lambda: searches.by_hand(QUERY))
    ledger.take()

    fixture.assert_follows_record("searches:by_hand", TOP_K="2")

    assert set(ledger.take()) == {"[('tuple', 'Document', 'hours'), ('tuple', 'Document', 'old-rules')]"}
