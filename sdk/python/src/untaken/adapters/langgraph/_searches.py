"""Works out what a retriever kept and dropped, by comparing its result with those of the searches inside it."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from untaken._documents import FoundDocument, get_member, read_document, to_score
from untaken._retrieval import Cutoffs
from untaken._serialization import to_json


@dataclass
class Search:
    """What one retriever or store found, in its order. It is read at once, because a reranker may edit the objects."""

    documents: list[FoundDocument]
    cutoffs: Cutoffs = field(default_factory=Cutoffs)


def read_scored_documents(pairs: Sequence[Any]) -> Search:
    """Reads a store's pairs of a document and its relevance."""
    documents = []
    for pair in pairs:
        original = pair[0] if isinstance(pair, (tuple, list)) and pair else pair
        documents.append(replace(read_document(pair), original=original))
    return Search(documents)


def read_retriever_result(
    retriever: object, keyword_arguments: Mapping[str, Any], returned: Sequence[Any], inner_searches: list[Search]
) -> Search:
    cutoffs = _cutoffs_of(retriever, keyword_arguments)
    results = [read_document(original) for original in returned]
    if len(inner_searches) == 1:
        (inner,) = inner_searches
        documents = _compare_with_one_search(retriever, cutoffs, results, inner.documents)
        if documents is None:
            return Search(results, cutoffs)
        # The ranks and scores are the inner search's, so its limits apply, unless this retriever has its own.
        if cutoffs == Cutoffs():
            top_n = _reranker_limit(retriever)
            cutoffs = inner.cutoffs if top_n is None else replace(inner.cutoffs, top_k=top_n)
        return Search(documents, cutoffs)
    return Search(results + _dropped_in_merge(results, inner_searches), cutoffs)


def _cutoffs_of(retriever: object, keyword_arguments: Mapping[str, Any]) -> Cutoffs:
    """The limits that a vector store's retriever was given."""
    search_kwargs = get_member(retriever, "search_kwargs")
    if get_member(retriever, "vectorstore") is None or not isinstance(search_kwargs, Mapping):
        return Cutoffs()
    settings = {**search_kwargs, **keyword_arguments}
    top_k = settings.get("k")
    # With any other type of search, a store may take the threshold as a distance.
    has_threshold = get_member(retriever, "search_type") == "similarity_score_threshold"
    threshold = to_score(settings.get("score_threshold")) if has_threshold else None
    return Cutoffs(top_k if type(top_k) is int else None, threshold)


def _compare_with_one_search(
    retriever: object, cutoffs: Cutoffs, results: list[FoundDocument], found: list[FoundDocument]
) -> list[FoundDocument] | None:
    """Marks what became of each document that was found, and returns them.

    Returns `None` if a result cannot be traced to one of them. It may be a summary or the parent of any of them, so
    none can be called dropped.
    """
    offered = [document for document in found if document.is_kept]
    origins = _find_origins(results, offered)
    if len(origins) < len(results):
        return None

    top_n = _reranker_limit(retriever)
    positions = [origins[index] for index in range(len(results))]
    is_reranked = top_n is not None or positions != sorted(positions)
    for rank, (result, position) in enumerate(zip(results, positions, strict=True), start=1):
        document = offered[position]
        new_score = _score_from_reranker(result, document)
        if new_score is not None:
            document.rerank_score = new_score
        if is_reranked or document.rerank_rank is not None:
            document.rerank_rank = rank
        document.original = result.original
        document.text = result.text  # A compressor passes on only an extract, which is all that the model can use.

    was_full = top_n is not None and len(results) >= top_n
    for position in set(range(len(offered))).difference(positions):
        document = offered[position]
        if cutoffs.is_below_threshold(document):
            document.drop("below_threshold")
        else:
            document.drop("outranked" if was_full else None)
    return found


def _reranker_limit(retriever: object) -> int | None:
    """How many documents the retriever's reranker keeps. LangChain's rerankers all call this `top_n`."""
    top_n = get_member(get_member(retriever, "base_compressor"), "top_n")
    return top_n if type(top_n) is int else None


def _score_from_reranker(result: FoundDocument, origin: FoundDocument) -> float | None:
    added_by_filter = get_member(get_member(result.original, "state"), "query_similarity_score")
    added_by_reranker = get_member(get_member(result.original, "metadata"), "relevance_score")
    score = to_score(added_by_reranker if added_by_filter is None else added_by_filter)
    return None if score == origin.score else score


def _dropped_in_merge(results: list[FoundDocument], searches: list[Search]) -> list[FoundDocument]:
    """The documents that several searches found and that are not among the results, each listed once."""
    found_by_content: dict[Hashable, FoundDocument] = {}
    for search in searches:
        for document in search.documents:
            found_by_content.setdefault(_text_key(document), document)

    result_keys = {_text_key(result) for result in results}
    if not result_keys <= found_by_content.keys():
        return []

    dropped = []
    for key, document in found_by_content.items():
        if key not in result_keys:
            # Each search has its own scale, so its scores and ranks say nothing about the merged list.
            dropped.append(replace(document, score=None, rerank_score=None, rerank_rank=None, is_kept=False))
    return dropped


def _find_origins(results: list[FoundDocument], offered: list[FoundDocument]) -> dict[int, int]:
    """For the index of each result, the index of the offered document that it is, or is a copy or an extract of."""
    origins: dict[int, int] = {}
    for key_of in (_identity_key, _id_key, _source_and_text_key, _text_key):
        _match_by_key(results, offered, key_of, origins)
    if len(origins) < len(results):
        _match_extracts(results, offered, origins)
    return origins


def _match_by_key(
    results: list[FoundDocument],
    offered: list[FoundDocument],
    key_of: Callable[[FoundDocument], Hashable],
    origins: dict[int, int],
) -> None:
    taken = set(origins.values())
    free_positions: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for position, document in enumerate(offered):
        if position not in taken:
            free_positions[key_of(document)].append(position)

    for index, result in enumerate(results):
        key = key_of(result)
        if index not in origins and key is not None and free_positions[key]:
            origins[index] = free_positions[key].popleft()


def _match_extracts(results: list[FoundDocument], offered: list[FoundDocument], origins: dict[int, int]) -> None:
    """An extract has its document's metadata. If several documents have the same, just one must contain its text."""
    positions_by_metadata: defaultdict[Hashable, list[int]] = defaultdict(list)
    for position, document in enumerate(offered):
        positions_by_metadata[_metadata_key(document)].append(position)

    taken = set(origins.values())
    for index, result in enumerate(results):
        if index in origins or not result.text:
            continue
        positions = positions_by_metadata[_metadata_key(result)]
        if len(positions) > 1 or not get_member(result.original, "metadata"):
            positions = [position for position in positions if result.text in (offered[position].text or "")]
        if len(positions) == 1 and positions[0] not in taken:
            origins[index] = positions[0]
            taken.add(positions[0])


def _identity_key(document: FoundDocument) -> Hashable:
    return id(document.original)


def _id_key(document: FoundDocument) -> Hashable:
    # An `id` in the metadata will not do, because it may be that of a whole file, or a reranker's own number.
    own_id = get_member(document.original, "id")
    return own_id if isinstance(own_id, str) else None


def _source_and_text_key(document: FoundDocument) -> Hashable:
    return None if document.text is None else (document.source, document.text)


def _text_key(document: FoundDocument) -> Hashable:
    return _identity_key(document) if document.text is None else document.text


def _metadata_key(document: FoundDocument) -> Hashable:
    return to_json(get_member(document.original, "metadata")).text
