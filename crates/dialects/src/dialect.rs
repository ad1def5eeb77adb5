//! The list of dialects, and the order in which they read a span.
//!
//! Every dialect reads every span, because one span may mix dialects. Each dialect takes the
//! attributes that it understands, so later dialects no longer see them. Attributes that no dialect
//! takes end up in the span's `unknown_attributes`.
//!
//! The crate's documentation says how to add a dialect.

mod adk;
mod events;
mod genai;
mod langchain;
mod langgraph_resume;
mod mcp;
mod openinference;
mod openllmetry;
mod pydantic;
mod strands;
mod untaken;
mod vercel;

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::span_reader::SpanReader;

/// The dialects, in the order in which they run. Those that assign facts outright come first. Those
/// that refine what `genai` has read come after it.
const DIALECTS: &[fn(&mut SpanReader<'_>)] = &[
    untaken::read,
    openllmetry::read,
    openinference::read,
    vercel::read,
    genai::read,
    adk::read,
    pydantic::read,
    mcp::read,
    events::read,
    langchain::read,
];

/// Every record that a dialect reads as an interrupt must contain one of these strings.
const INTERRUPT_MARKERS: &[&str] = &["Interrupt", "ApprovalRequired", "\"approvals\""];

/// Runs every dialect on one span.
pub(crate) fn read_span(span: &mut SpanReader<'_>) {
    events::merge_attributes_into_span(span);
    span.facts.redacted_sides = span.attributes.take_redacted();
    for read in DIALECTS {
        read(span);
    }
}

/// Tests quickly, without decoding, whether a record might say that its run paused for a person.
/// There can be false positives, but no false negatives.
pub fn may_mark_interrupt(encoded_record: &[u8]) -> bool {
    static FINDERS: LazyLock<Vec<Finder<'static>>> =
        LazyLock::new(|| INTERRUPT_MARKERS.iter().map(Finder::new).collect());
    FINDERS
        .iter()
        .any(|finder| finder.find(encoded_record).is_some())
}
