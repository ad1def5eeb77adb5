//! Commitments: the steps that made a run harder to undo.

use untaken_vocabulary::{CommitmentKind, Evidence};

use crate::id::SpanId;
use crate::table::table;

table! {
    /// One row for each way in which a step made the run costlier to undo.
    "commitments" => Commitment {
        /// The step that used a result, crossed an approval or made a write.
        span_id: SpanId,
        /// `consumed`, `approval` or `mutation`.
        kind: CommitmentKind,
        /// False for a write that may have taken effect: it timed out, or its result was not seen.
        certain: bool,
        /// `recorded` or `inferred`.
        evidence: Evidence,
    }
}
