//! What the sink asks of the reader of each form.

use serde_json::Value as Json;
use untaken_codec::Rejection;

use super::Sink;
use crate::otlp::json_fields::LazyObject;

/// Why an item that is of a known form cannot be converted. The messages never quote the item.
#[derive(Debug, thiserror::Error)]
pub enum FormError {
    #[error("its `{0}` is missing or has the wrong type")]
    BadField(&'static str),
    #[error(
        "it has none of its observations; export those, or download the trace from its own page"
    )]
    NoObservations,
    #[error("{0}")]
    Unparsable(#[from] Rejection),
}

/// Reads one form. Each file gets a new reader of every form, which may keep state between items.
///
/// An item is a line of JSON Lines, an element of a document's outermost list, or a whole document.
pub(in crate::file) trait Form {
    /// What the form is called in an error, with its article: "a Zipkin span".
    fn name(&self) -> &'static str;

    /// Whether the item is of this form. This is asked of most items, so it must be cheap.
    fn recognises(&self, item: &LazyObject<'_>) -> bool;

    /// Converts the item, or keeps it until the items that belong with it have been read.
    fn add(&mut self, item: Json, sink: &mut Sink<'_>) -> Result<(), FormError>;

    /// Says that an item of the file is damaged, too large or of no known form. A reader that knows
    /// which run the item was part of leaves a gap in that run, and returns true.
    fn claim_unread_item(&mut self, _text: &[u8], _sink: &mut Sink<'_>) -> bool {
        false
    }

    /// Converts whatever is still kept at the end of the file.
    fn finish(&mut self, _sink: &mut Sink<'_>) {}
}
