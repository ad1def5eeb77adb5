//! Reads the documents that a retriever found or a reranker kept, in any framework's form.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use untaken_privacy::Raw;

/// The keys under which a list of documents is wrapped.
#[rustfmt::skip]
const LIST_KEYS: &[&str] = &[
    "documents", "docs", "nodes", "source_nodes", "results", "matches", "hits", "chunks", "passages",
    "output", "outputs",
];
/// The keys under which one document is wrapped, beside its score or its class.
const DOCUMENT_KEYS: &[&str] = &["document", "node", "kwargs"];
const METADATA_KEYS: &[&str] = &["metadata", "meta", "payload"];
const ID_KEYS: &[&str] = &["id", "id_", "node_id", "chunk_id", "doc_id", "document_id"];
#[rustfmt::skip]
const SOURCE_KEYS: &[&str] = &[
    "source", "doc_uri", "uri", "url", "file_name", "filename", "file_path", "path", "title",
];
const TEXT_KEYS: &[&str] = &["page_content", "pageContent", "content", "text"];
/// A distance is not among these, because a lower distance is better.
const SCORE_KEYS: &[&str] = &["score", "_score", "similarity", "similarity_score"];
const RERANK_SCORE_KEYS: &[&str] = &["rerank_score", "relevance_score", "relevanceScore"];
/// Text that starts like this is Python's description of a document, and not the document's text.
const REPR_STARTS: &[&str] = &[
    "<NodeWithScore",
    "NodeWithScore(",
    "Node ID: ",
    "Document(",
    "page_content=",
];

/// One document, or one chunk of a document.
#[derive(Clone, Copy, Default)]
pub struct Document<'a> {
    pub id: Raw<'a>,
    /// A file name, a URL or a title.
    pub source: Raw<'a>,
    pub text: Raw<'a>,
    pub score: Option<f64>,
    /// A reranker's score, if it was sent apart from `score`.
    pub rerank_score: Option<f64>,
    /// Everything that was sent about the document.
    pub record: Raw<'a>,
}

impl<'a> Document<'a> {
    /// A random id changes whenever the documents are indexed again, so a source is a better name.
    pub fn name(&self) -> Raw<'a> {
        if self.id.is_uuid() {
            self.source.or(self.id)
        } else {
            self.id.or(self.source)
        }
    }
}

/// What a span did with documents.
#[derive(Clone, Copy, Default)]
pub struct DocumentStep<'a> {
    pub kind: DocumentStepKind,
    pub query: Raw<'a>,
    /// The documents that it was given, or `None` if they were not sent.
    pub input: Option<&'a [Document<'a>]>,
    /// The documents that it passed on, the best first, or `None` if they were not sent.
    pub output: Option<&'a [Document<'a>]>,
    /// The most documents that it passes on.
    pub top_k: Option<i64>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum DocumentStepKind {
    #[default]
    Search,
    Rerank,
    /// It drops the documents whose scores are too low.
    ScoreCutoff,
}

/// Returns `None` unless `value` is a list of documents. JSON text is parsed.
pub fn read_documents<'a>(value: Raw<'a>, arena: &'a Bump) -> Option<&'a [Document<'a>]> {
    let value = value.json(arena);
    let list = value.any(LIST_KEYS).json(arena).or(value);
    if !list.is_list() {
        return None;
    }
    let mut documents = ArenaVec::with_capacity_in(list.size(), arena);
    for &item in list.items() {
        documents.push(read_document(item, arena)?);
    }
    Some(documents.into_bump_slice())
}

/// Reads the documents in Untaken's own vocabulary, in which every key is optional.
pub(crate) fn read_recorded_documents<'a>(
    list: Raw<'a>,
    arena: &'a Bump,
) -> Option<&'a [Document<'a>]> {
    let list = list.json(arena);
    if !list.is_list() {
        return None;
    }
    let documents = list.items().iter().map(|item| {
        let record = item.json(arena);
        Document {
            id: first_scalar(record, &["id"]),
            source: first_scalar(record, &["source"]),
            text: record.get("text").non_empty().parse_nested_json(arena),
            score: record.get("score").float(),
            rerank_score: record.get("rerank_score").float(),
            record,
        }
    });
    Some(arena.alloc_slice_fill_iter(documents))
}

fn read_document<'a>(item: Raw<'a>, arena: &'a Bump) -> Option<Document<'a>> {
    let record = item.json(arena);
    if record.is_text() {
        let is_repr = REPR_STARTS.iter().any(|start| record.starts_with(start));
        if is_repr {
            return None;
        }
        return Some(Document {
            text: record,
            record,
            ..Document::default()
        });
    }
    // LangChain's vector stores return pairs of a document and its score.
    if let &[document, score] = record.items()
        && document.is_map()
    {
        return Some(Document {
            score: score.float(),
            ..read_fields(document, arena)?
        });
    }
    read_fields(record, arena)
}

fn read_fields<'a>(record: Raw<'a>, arena: &'a Bump) -> Option<Document<'a>> {
    let wrapped = record.any(DOCUMENT_KEYS);
    let fields = if wrapped.is_map() { wrapped } else { record };
    let metadata = fields.any(METADATA_KEYS).json(arena);
    let find_scalar = |keys: &[&str]| first_scalar(fields, keys).or(first_scalar(metadata, keys));
    let find_number = |keys: &[&str]| find_scalar(keys).or(record.any(keys)).float();

    let text = fields
        .any(TEXT_KEYS)
        .or(fields.get("text_resource").get("text"))
        .or(metadata.any(TEXT_KEYS))
        .or(first_scalar(record, &["document"]));
    let document = Document {
        id: find_scalar(ID_KEYS),
        source: find_scalar(SOURCE_KEYS),
        // Text that is JSON is parsed in some spans and not in others, and must still be equal.
        text: text.non_empty().parse_nested_json(arena),
        score: find_number(SCORE_KEYS),
        rerank_score: find_number(RERANK_SCORE_KEYS),
        record,
    };
    let is_document =
        document.id.or(document.source).or(text).is_some() || document.score.is_some();
    is_document.then_some(document)
}

/// Some serialisers write a missing id as empty text, or as Python's `None`.
fn first_scalar<'a>(fields: Raw<'a>, keys: &[&str]) -> Raw<'a> {
    for key in keys {
        let value = fields.get(key).non_empty();
        let is_missing = value.is_null() || value.is("None") || value.is_redacted();
        if !is_missing && !value.is_map() && !value.is_list() {
            return value;
        }
    }
    Raw::NULL
}
