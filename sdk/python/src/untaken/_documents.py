"""Reads the documents that a search found, in the forms that stores and frameworks give them, and records them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import PurePath
from typing import Any
from uuid import UUID

from untaken._serialization import MAX_VALUE_BYTES, Json, compact_dumps, replace_surrogates, utf8_length
from untaken._shapes import is_number, unwrap_value
from untaken._span_recorder import SpanRecorder
from untaken._vocabulary import Reason

_ATTRIBUTE = "untaken.retrieval.documents"
_MAX_DOCUMENTS = 10_000

# Every SDK tries the same keys in the same order. sdk/README.md lists them.
_WRAPPER_KEYS = ("node", "document", "payload", "_source")
_ID_KEYS = ("id", "id_", "_id")
_SOURCE_KEYS = ("source", "file_name", "filename", "file_path", "path", "url")
_TEXT_KEYS = ("text", "page_content", "pageContent", "content", "document", "body")
_SCORE_KEYS = ("score", "_score", "similarity", "relevance_score", "relevanceScore")


@dataclass
class FoundDocument:
    """One document that a search found, and what became of it."""

    original: Any
    """The app's own object."""
    id: str | None = None
    source: str | None = None
    text: str | None = None
    score: float | None = None
    rerank_score: float | None = None
    rerank_rank: int | None = None
    is_kept: bool = True
    reason: Reason | None = None
    """Why it was dropped, if that is known."""

    def drop(self, reason: Reason | None) -> None:
        self.is_kept = False
        self.reason = reason


def read_document(original: Any) -> FoundDocument:
    """Reads a text, an object, or a pair of one of those and its score. It never raises."""
    content = original
    paired_score = None
    if isinstance(original, (tuple, list)) and len(original) == 2 and is_number(unwrap_value(original[1])):
        content, paired_score = original
    if isinstance(content, str):
        return FoundDocument(original, text=content, score=to_score(paired_score))

    holders = _holders_of(content)
    return FoundDocument(
        original,
        id=_first_name(_values_under(holders, _ID_KEYS)),
        source=_first_name(_values_under(holders, _SOURCE_KEYS)),
        text=_first_text(_values_under(holders, _TEXT_KEYS)),
        score=_first_score(iter([paired_score, *_values_under(holders, _SCORE_KEYS)])),
    )


def get_member(holder: Any, key: str) -> Any:
    """An entry of a mapping or an attribute of any other object. `None` if it is absent or cannot be read."""
    try:
        if isinstance(holder, Mapping):
            # A look-up of an absent key could add it, as in a `defaultdict`.
            return holder[key] if key in holder else None  # noqa: SIM401
        return getattr(holder, key, None)
    except Exception:
        return None


def to_score(value: Any) -> float | None:
    """`None` for anything but a finite number."""
    try:
        number = unwrap_value(value)
        return float(number) if is_number(number) and math.isfinite(number) else None
    except Exception:
        return None


def _holders_of(document: object) -> list[object]:
    """The objects that may hold the document's fields: itself, what it wraps, and then their metadata."""
    holders = [document]
    for key in _WRAPPER_KEYS:
        holders.append(get_member(document, key))
    holders += [get_member(holder, "metadata") for holder in holders]
    return [holder for holder in holders if holder is not None]


def _values_under(holders: list[object], keys: tuple[str, ...]) -> Iterator[Any]:
    for holder in holders:
        for key in keys:
            yield get_member(holder, key)


def _first_name(values: Iterator[Any]) -> str | None:
    for value in values:
        is_integer = isinstance(value, Integral) and not isinstance(value, bool) and int(value).bit_length() <= 128
        if is_integer or (isinstance(value, (str, UUID, PurePath)) and value != ""):
            return str(value)
    return None


def _first_text(values: Iterator[Any]) -> str | None:
    return next((value for value in values if isinstance(value, str)), None)


def _first_score(values: Iterator[Any]) -> float | None:
    return next((score for score in map(to_score, values) if score is not None), None)


def record_documents(recorder: SpanRecorder, documents: Sequence[FoundDocument]) -> None:
    """Puts the scores and verdicts on the span, and the same with each id, source and text in the payload."""
    if len(documents) > _MAX_DOCUMENTS:
        recorder.mark_cut(_ATTRIBUTE)
        documents = documents[:_MAX_DOCUMENTS]

    masked = [_safe_fields(document) for document in documents]
    recorder.set_attribute(_ATTRIBUTE, compact_dumps(masked))

    complete = [_raw_fields(document) | safe for document, safe in zip(documents, masked, strict=True)]
    if _drop_texts_to_fit(complete):
        recorder.mark_cut(_ATTRIBUTE)
    recorder.set_payload_json_if_lossless(_ATTRIBUTE, complete)


def _safe_fields(document: FoundDocument) -> Json:
    fields = {
        "score": document.score,
        "rerank_score": document.rerank_score,
        "rerank_rank": document.rerank_rank,
        "kept": document.is_kept,
        "reason": document.reason,
    }
    return {key: value for key, value in fields.items() if value is not None}


def _raw_fields(document: FoundDocument) -> Json:
    fields = {"id": document.id, "source": document.source, "text": document.text}
    return {key: replace_surrogates(value) for key, value in fields.items() if value is not None}


def _drop_texts_to_fit(records: list[Json]) -> bool:
    """Removes texts, longest first, until the list is small enough to send. Returns true if it was too large."""
    excess_bytes = utf8_length(compact_dumps(records)) - MAX_VALUE_BYTES
    if excess_bytes <= 0:
        return False
    for record in sorted(records, key=lambda record: len(record.get("text", "")), reverse=True):
        if excess_bytes <= 0:
            break
        excess_bytes -= utf8_length(record.pop("text", ""))
    return True
