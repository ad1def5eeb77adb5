//! Observations: context that reached the agent without a tool call.

use crate::Text;
use crate::action::ResultUse;
use crate::id::SpanId;
use crate::table::table;

table! {
    /// One row for each piece of context that reached the agent without a tool call, such as a
    /// retrieval.
    "observations" => Observation {
        /// The observation's span.
        span_id: SpanId,
        /// How many actions came before it.
        after_position: i64,
        /// Where it came from.
        source: Text,
        /// The sender's key for this place in its code.
        site: Option<Text>,
        /// The records that it is about.
        entities: Vec<Text>,
        /// The sender's one-line description of it, or else a summary as JSON.
        result_summary: Option<Text>,
        /// A keyed digest of its canonical value.
        result_digest: Option<Text>,
        /// `used`, `in_reply`, `in_prompt`, `no_use_seen` or `unknown`.
        result_use: ResultUse,
    }
}
