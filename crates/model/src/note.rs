//! Notes: the labels, scores and comments that people and evaluators leave on a run.

use crate::Text;
use crate::id::SpanId;
use crate::table::table;
use crate::time::Time;

table! {
    /// One row for each note or score that a person or an evaluator left.
    "notes" => Note {
        /// The step that it is about. Null if it is about the whole run.
        span_id: Option<SpanId>,
        /// When it was left.
        noted_at: Option<Time>,
        /// What it judges. A person's note is named `review` unless they choose another name.
        name: Text,
        /// The verdict, in lower case, such as `wrong` or `pass`.
        label: Option<Text>,
        /// The score.
        score: Option<f64>,
        /// The reason, with personal data masked.
        text: Option<Text>,
        /// The token that left it through a page or the API, or `loopback` or `folder`. It is
        /// `import` for a person's note in another tool, and null for an evaluator's event.
        noted_by: Option<Text>,
        /// False once a later note with the same name, step and kind of author has replaced its
        /// label, or its score if it has no label.
        is_current: bool,
        /// A keyed hash of what `untaken note` was given, by which it recognises a repeat.
        fingerprint: Option<i64>,
    }
}

impl Note {
    /// The default name of a person's note.
    pub const REVIEW: &str = "review";
    /// The label that marks a run as wrong.
    pub const WRONG: &str = "wrong";
    /// The label that withdraws an earlier `wrong`.
    pub const RIGHT: &str = "right";
}
