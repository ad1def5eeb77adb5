"""Rebuilds recorded documents as LangChain's and LlamaIndex's own objects, for a search that declares no type."""

import sys
from typing import Any

from untaken._replay.deserialization import RecordedObject, deserialize
from untaken._serialization import to_json_value
from untaken._shapes import is_number


def restore_documents(found: Any) -> Any:
    """Leaves alone whatever has its type already, or is not recognised."""
    if not isinstance(found, list):
        return found
    return [_restore(item) for item in found]


def _restore(item: Any) -> Any:
    is_pair_with_score = type(item) is list and len(item) == 2 and is_number(item[1])
    if is_pair_with_score:
        return (_restore(item[0]), item[1])
    if not isinstance(item, RecordedObject):
        return item

    # An app that uses a framework's documents has imported the framework. The SDK never does.
    langchain = sys.modules.get("langchain_core.documents.base")
    if langchain is not None and item.get("type") == "Document" and "page_content" in item:
        return deserialize(to_json_value(item), langchain.Document)
    llama_index = sys.modules.get("llama_index.core.schema")
    if llama_index is not None:
        try:
            return _restore_llama_index(llama_index, to_json_value(item)) or item
        except Exception:
            return item
    return item


def _restore_llama_index(schema: Any, fields: dict[str, Any]) -> Any:
    """`None` if the fields are not those of a node, with or without a score."""
    if fields.keys() == {"node", "score"}:
        node = _restore_llama_index(schema, fields["node"])
        return node and schema.NodeWithScore(node=node, score=fields["score"])
    if "id_" not in fields or "relationships" not in fields:
        return None
    node_class = schema.Document if "text_resource" in fields else schema.TextNode
    return node_class.model_validate(fields)
