//! Spans: what is kept of each OpenTelemetry span in a run.

use untaken_vocabulary::closed_set;

use crate::Text;
use crate::id::SpanId;
use crate::table::{closed_set_cell, table};
use crate::time::Time;

closed_set! {
    /// The part that a span plays in its run, whatever its dialect.
    #[derive(Default)]
    Role {
        Agent = "agent",
        Model = "model",
        Tool = "tool",
        Decision = "decision",
        Upstream = "upstream",
        Observation = "observation",
        Approval = "approval",
        Loss = "loss",
        #[default]
        Other = "other",
    }
}
closed_set_cell!(Role);

table! {
    /// One row for each span received, of any kind.
    #[derive(Default)]
    "spans" => Span {
        /// The span's id.
        span_id: SpanId,
        /// Its parent, whether or not that arrived.
        parent_span_id: Option<SpanId>,
        /// Its name, with personal data masked.
        name: Text,
        /// `agent`, `model`, `tool`, `decision`, `upstream`, `observation`, `approval`, `loss` or
        /// `other`.
        role: Role,
        /// The service that sent it.
        service: Option<Text>,
        /// When it began.
        started_at: Option<Time>,
        /// How long it took.
        duration_ns: Option<i64>,
        /// Whether its status was an error.
        error: bool,
        /// The model that it asked for.
        model: Option<Text>,
        /// Input tokens. If several spans report the same call, only one of them has its tokens.
        input_tokens: Option<i64>,
        /// Output tokens. They too are on only one span for each call.
        output_tokens: Option<i64>,
        /// A summary, as JSON, of the attributes that no other column holds.
        attributes: Option<Text>,
    }
}
