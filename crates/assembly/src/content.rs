//! What was said and done in a run, with its real values. Only credentials are masked.
//!
//! This is read from the payloads when someone asks for it, and is never stored.

mod conversation;
mod documents;
mod exchanges;
mod history;
mod parts;
mod reader;
mod tools;

use bumpalo::Bump;
use untaken_codec::{Bundle, Records};
use untaken_conversation::Exchange;
use untaken_model::SpanId;

pub use self::conversation::{ConversationBuilder, conversation, first_words, has_content};
use self::exchanges::ExchangeBuilder;
pub(crate) use self::parts::ExchangePart;
use self::parts::PartBuilder;
use self::reader::{ContentReader, notice_credentials};
use crate::rules::Rules;
use crate::shape::Shape;

/// Passes each model call of a run to `visit`, so that only one history is in memory at a time.
pub(crate) fn visit_exchanges(shape: &Shape<'_>, mut visit: impl FnMut(ExchangePart<'_>)) {
    let revealer = notice_credentials([shape]);
    let reader = ContentReader::new(shape, &revealer);
    let builder = ExchangeBuilder::new(&reader);
    let mut parts = PartBuilder::new(&builder);
    for _ in &shape.turns {
        visit(parts.next_part());
    }
}

/// Returns what a run's model calls were sent and what they answered, in order of their start.
///
/// Each exchange has its call's whole history, so all those of a long run are large. Name the calls
/// that you need in `span_ids`. An id that is not a model call's gives nothing.
pub fn exchanges(bundle: &Bundle, rules: &Rules, span_ids: Option<&[SpanId]>) -> Vec<Exchange> {
    let arena = Bump::new();
    let records = Records::new(bundle);
    let spans = untaken_dialects::translate(&records, &rules.dialects, &arena);
    let shape = Shape::new(spans, &arena);
    let revealer = notice_credentials([&shape]);
    let reader = ContentReader::new(&shape, &revealer);
    let builder = ExchangeBuilder::new(&reader);

    let wanted: Option<foldhash::HashSet<SpanId>> =
        span_ids.map(|ids| ids.iter().copied().collect());
    let mut exchanges = Vec::new();
    for turn_index in 0..shape.turns.len() {
        let span_id = shape.turn_span(turn_index).id;
        if wanted.as_ref().is_none_or(|ids| ids.contains(&span_id)) {
            exchanges.push(builder.build(turn_index));
        }
    }
    exchanges
}
