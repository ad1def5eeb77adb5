//! Recognises a document of a search when a later stage lists it again.

use foldhash::HashMap;
use untaken_dialects::Document;
use untaken_privacy::Raw;

/// Maps what identifies a document to its index in the search's list.
#[derive(Default)]
pub(super) struct DocumentLookup<'a> {
    by_content: HashMap<DocumentKey<'a>, usize>,
    /// `None` for an id that several chunks share.
    by_id: HashMap<Raw<'a>, Option<usize>>,
    by_text: HashMap<Raw<'a>, usize>,
}

#[derive(PartialEq, Eq, Hash)]
struct DocumentKey<'a> {
    id: Raw<'a>,
    source: Raw<'a>,
    text: Raw<'a>,
}

impl<'a> DocumentKey<'a> {
    fn of(document: &Document<'a>) -> Self {
        Self {
            id: document.id,
            source: document.source,
            text: document.text,
        }
    }
}

impl<'a> DocumentLookup<'a> {
    pub(super) fn new(documents: &[Document<'a>]) -> Self {
        let mut lookup = Self::default();
        for (index, document) in documents.iter().enumerate() {
            if document.id.or(document.text).is_some() {
                let key = DocumentKey::of(document);
                lookup.by_content.entry(key).or_insert(index);
            }
            if document.id.is_some() {
                let entry = lookup.by_id.entry(document.id);
                entry.and_modify(|only| *only = None).or_insert(Some(index));
            }
            if document.text.is_some() {
                lookup.by_text.entry(document.text).or_insert(index);
            }
        }
        lookup
    }

    pub(super) fn index_of(&self, document: &Document<'a>) -> Option<usize> {
        let same_content = self.by_content.get(&DocumentKey::of(document)).copied();
        same_content
            .or_else(|| *self.by_id.get(&document.id)?)
            .or_else(|| self.by_text.get(&document.text).copied())
    }
}
