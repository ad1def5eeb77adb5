//! Influences: the links from a result or a user's message to the later steps that used it.

use untaken_vocabulary::{Evidence, closed_set};

use crate::Text;
use crate::id::SpanId;
use crate::table::{closed_set_cell, table};

closed_set! {
    /// Where a value came from.
    Origin {
        Action = "action",
        Observation = "observation",
        User = "user",
        /// A result from another trace, found in this run's message history.
        History = "history",
        /// The option that a decision model chose.
        Decision = "decision",
    }
}
closed_set_cell!(Origin);

table! {
    /// One row for each use of a result or of the user's message.
    "influences" => Influence {
        /// The action, observation or decision whose result was used. Null if the value came from the user or
        /// from another trace.
        from_span_id: Option<SpanId>,
        /// `action`, `observation`, `decision`, `user`, or `history` for a result from another trace.
        source: Origin,
        /// For `history`, the call that gave the result.
        from_call_id: Option<Text>,
        /// For `history`, that call's tool.
        from_name: Option<Text>,
        /// The action or decision that used it; for a call that never ran, the decision that
        /// stopped it, or else the model call that asked for it.
        to_span_id: SpanId,
        /// The argument that holds the value, such as `items[0].sku`. Null if only the use was
        /// recorded.
        argument: Option<Text>,
        /// Whether this is the earliest source of that argument.
        is_first: bool,
        /// `recorded` or `inferred`.
        evidence: Evidence,
        /// If the value came from a retrieval, the name of the document that holds it.
        document: Option<Text>,
        /// That document's `rank`, which tells it from other chunks of the same name.
        document_rank: Option<i64>,
    }
}
