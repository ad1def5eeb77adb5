"""What is particular to Python in `retrieve`. The shared cases test what it records."""

import asyncio
import math
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

import pytest
from langchain_core.documents import Document

import untaken
from adapters.record import RecordedRun


@pytest.fixture
def record(server):
    return RecordedRun(server)


def documents(record):
    return record.rows("candidates", "name, score, selected", order="rank")


def test_the_apps_own_objects_come_back_from_an_async_search(record):
    found = [(Document("Thirty days.", id="rules"), Decimal("0.75")), (Document("Hiring.", id="careers"), 0.25)]

    async def search():
        await asyncio.sleep(0)
        return found

    (kept,) = asyncio.run(untaken.aretrieve("kb", search, threshold=0.5))

    assert kept is found[0]
    assert documents(record) == [("rules", 0.75, True), ("careers", 0.25, False)]


@pytest.mark.parametrize("is_function", [True, False])
def test_a_generator_is_read_once(is_function, record):
    def search():
        yield from ("first", "second")

    assert untaken.retrieve("kb", search if is_function else search(), top_k=1) == ["first"]
    assert documents(record) == [("document 1", None, True), ("document 2", None, False)]


def test_describe_reads_a_document_with_other_fields(record):
    @dataclass
    class Hit:
        key: str
        distance: float

    hits = [Hit("near", 0.25), Hit("far", 0.75)]

    kept = untaken.retrieve("kb", hits, threshold=0.5, describe=lambda hit: {"id": hit.key, "score": 1 - hit.distance})

    assert kept == hits[:1]
    assert documents(record) == [("near", 0.75, True), ("far", 0.25, False)]


def test_odd_documents_and_limits_harm_nothing(record, caplog):
    class Unreadable:
        def __getattr__(self, name):
            raise RuntimeError(name)

    growing = defaultdict(list)
    found = [Unreadable(), growing, {"id": "odd", "text": "\ud800", "score": math.nan}, {"score": 10**400}]

    kept = untaken.retrieve("kb", found, top_k=-1, threshold="high", describe=lambda _: 1 / 0)

    assert (kept, growing) == (found, {})
    assert [name for name, _, _ in documents(record)] == ["document 1", "document 2", "odd", "document 4"]
    assert all(word in caplog.text for word in ("top_k", "threshold", "describe"))


def test_a_result_that_is_no_list_is_returned_as_it_is(record, caplog):
    response = {"ids": [["a", "b"]]}

    assert untaken.retrieve("kb", lambda: response, top_k=1) is response
    assert (record.rows("observations", "source"), record.rows("decisions", "name")) == ([("kb",)], [])
    assert "gave no list" in caplog.text
