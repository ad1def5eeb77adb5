//! Findings: the figures that were measured by replaying a run.

use untaken_vocabulary::{Evidence, closed_set};

use crate::Text;
use crate::id::SpanId;
use crate::table::{closed_set_cell, table};
use crate::time::Time;

closed_set! {
    /// What a finding measures.
    Measure {
        /// How much one step raised the chance of a bad outcome.
        Leverage = "leverage",
        /// How much an intervention changed that chance, against a replayed control.
        Effect = "effect",
        /// The chance that remains after the smallest safe intervention.
        Repair = "repair",
        /// The chance of a bad outcome at the start of the run.
        Baseline = "baseline",
        /// How often a decision that was made again had one choice.
        Choice = "choice",
    }
}
closed_set_cell!(Measure);

table! {
    /// One row for each figure that `replay` or `blame` measured on a run.
    "experiments" => Finding {
        /// When the experiment ended. All findings of one experiment have the same time.
        measured_at: Option<Time>,
        /// What counted as a bad outcome.
        bad: Option<Text>,
        /// `leverage`, `effect`, `repair`, `baseline` or `choice`.
        measure: Measure,
        /// The site, the intervention, or what was chosen.
        subject: Text,
        /// The site's span.
        span_id: Option<SpanId>,
        /// The figure.
        value: f64,
        /// The lower end of its 95% interval.
        low: f64,
        /// The upper end of that interval.
        high: f64,
        /// For a leverage or an effect, the chance of a bad outcome without the step or the
        /// intervention.
        risk_before: Option<f64>,
        /// Whether `blame` confirmed the step as a cause.
        is_cause: bool,
        /// How many rollouts the figure is based on.
        rollouts: i64,
        /// Always `measured`.
        evidence: Evidence,
    }
}

impl Finding {
    /// The subject of a `choice` in which the model replied in words, and called no tool.
    pub const REPLY: &str = "(a reply in words)";
}
