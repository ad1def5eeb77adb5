//! The entries of the governance ledger, in the form in which SQL shows them.

use crate::Text;
use crate::id::SpanId;
use crate::table::table;
use crate::time::Time;

table! {
    /// One row for each entry of the governance ledger. `run_id` is null if the entry is not about
    /// a single run.
    "ledger" => LedgerRow {
        /// Its line in the ledger's file, from 1.
        line: i64,
        /// When it was recorded.
        noted_at: Option<Time>,
        /// What it records, such as `policy`, `approval`, `opa`, `pin` or `erasure`.
        kind: Option<Text>,
        /// The step that it is about.
        span_id: Option<SpanId>,
        /// A policy's outcome, or an approval's status.
        outcome: Option<Text>,
        /// The policy's version.
        policy_version: Option<Text>,
        /// The token that asked for it, or `folder`.
        asked_by: Option<Text>,
        /// The whole entry, as JSON.
        entry: Text,
    }
}
