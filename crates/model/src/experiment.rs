use untaken_vocabulary::closed_set;

use crate::table::table;
use crate::*;

closed_set! {
    /// What a finding measures.
    Measure {
        /// How much one step raised the chance of a bad outcome.
        Leverage = "leverage",
        /// How much an intervention changed that chance, against a replayed control.
        Effect = "effect",
        /// The chance that is left under the smallest safe intervention.
        Repair = "repair",
        /// The chance from the very start.
        Baseline = "baseline",
    }
}

table! {
    /// One row for each figure that `replay` or `blame` measured on a run.
    "experiments" => Finding {
        /// When the experiment ended. Its findings share this.
        measured_at: Option<Time>,
        /// What counted as a bad outcome.
        bad: Option<Text>,
        /// `leverage`, `effect`, `repair` or `baseline`.
        measure: Measure,
        /// The site, or the intervention.
        subject: Text,
        /// The site's span.
        span_id: Option<SpanId>,
        /// The figure.
        value: f64,
        /// The lower end of its 95% interval.
        low: f64,
        /// The upper end.
        high: f64,
        /// For a leverage or an effect, the chance of a bad outcome without the step or the intervention.
        risk_before: Option<f64>,
        /// Whether `blame` confirmed the step as a cause.
        is_cause: bool,
        /// How many rollouts the figure rests on.
        rollouts: i64,
        /// Always `measured`.
        evidence: Evidence,
    }
}
