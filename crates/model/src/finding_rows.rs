//! Findings and signals, in the form in which SQL shows them.

use crate::Text;
use crate::id::SpanId;
use crate::table::table;
use crate::time::Time;

table! {
    /// One row for each finding, which gathers the signals that have one workflow, kind and subject.
    "findings" => FindingRow {
        /// The id that `untaken findings` shows.
        id: Text,
        /// The workflow of its runs.
        workflow: Option<Text>,
        /// The rule that fired, such as `repeated_write`.
        kind: Text,
        /// The tool, decision, rule or version that it is about.
        subject: Text,
        /// What divides one subject's findings further, such as an error's wording.
        detail: Option<Text>,
        /// One line that says what was seen.
        title: Text,
        /// `open`, `dismissed` or `resolved`.
        state: Text,
        /// `high`, `medium` or `low`.
        rank: Text,
        /// `new`, `rising`, `steady` or `falling`.
        trend: Text,
        /// How many stored runs have the signal.
        runs: i64,
        /// When the first of those runs began.
        first_seen: Time,
        /// When the last of them began.
        last_seen: Time,
        /// When it last recurred after it had been resolved.
        reopened_at: Option<Time>,
    }
}

table! {
    /// One row for each run of each finding.
    "signals" => SignalRow {
        /// The finding's `id`.
        finding: Text,
        /// The rule that fired.
        kind: Text,
        /// The first step at which it fired. Null if it is about the whole run.
        span_id: Option<SpanId>,
    }
}
