//! The measures by which cohorts are compared, and their values for one run.

use std::collections::BTreeMap;

use untaken_model::{Run, Status};
use untaken_vocabulary::closed_set;

use crate::restrictions::{closing_reason, restricting_outcome};

/// A route with more actions than this is named by its start and its length.
const MAX_ROUTE_ACTIONS: usize = 40;

closed_set! {
    /// A kind of measure. Within a family, each measure has a name, such as the name of an action.
    MeasureFamily {
        /// The share of runs that ended with a status.
        Outcome = "outcome",
        /// The share of runs that took a route.
        Route = "route",
        /// The number of calls of an action in a run.
        Calls = "calls",
        /// The number of writes by an action that took effect in a run.
        Writes = "writes",
        /// The number of candidates closed for a reason, or of calls that a policy stopped or
        /// changed, in a run.
        Rejections = "rejections",
        /// A total for the whole run, such as its cost. Runs that lack it are not counted.
        Total = "total",
    }
}

impl MeasureFamily {
    /// The value for a run that reported none. A run that never calls an action has zero calls of
    /// it, but a run with no cost has an unknown cost.
    pub(super) fn default_value(self) -> Option<f32> {
        match self {
            Self::Total => None,
            _ => Some(0.0),
        }
    }
}

/// Returns the run's value for each measure that it has, by the measure's family and name.
pub(super) fn measure_run(run: &Run) -> BTreeMap<(MeasureFamily, String), f64> {
    let overview = &run.overview;
    let mut values = BTreeMap::new();
    let mut increment = |family, name: String| *values.entry((family, name)).or_default() += 1.0;

    increment(MeasureFamily::Outcome, overview.status.to_string());
    increment(MeasureFamily::Route, route_name(run));
    for action in &run.actions {
        increment(MeasureFamily::Calls, action.name.to_string());
        let took_effect = matches!(action.status, Status::Success | Status::Partial);
        if action.effect.is_write() && took_effect {
            increment(MeasureFamily::Writes, action.name.to_string());
        }
        if let Some(outcome) = restricting_outcome(action) {
            increment(MeasureFamily::Rejections, format!("policy: {outcome}"));
        }
    }
    for candidate in run.options() {
        if let Some(reason) = closing_reason(candidate) {
            increment(MeasureFamily::Rejections, reason.to_string());
        }
    }

    let to_float = |tokens: i64| tokens as f64;
    let totals = [
        ("actions", Some(overview.actions as f64)),
        ("failed_actions", Some(overview.failed_actions as f64)),
        ("model_calls", Some(overview.model_calls as f64)),
        ("input_tokens", overview.input_tokens.map(to_float)),
        ("output_tokens", overview.output_tokens.map(to_float)),
        ("duration_ms", overview.duration_ms),
        ("cost", overview.cost),
    ];
    for (name, total) in totals {
        if let Some(total) = total {
            values.insert((MeasureFamily::Total, name.into()), total);
        }
    }
    values
}

fn route_name(run: &Run) -> String {
    let action_count = run.actions.len();
    if action_count == 0 {
        return "no action".into();
    }
    let names: Vec<&str> = run
        .actions
        .iter()
        .take(MAX_ROUTE_ACTIONS)
        .map(|action| action.name.as_str())
        .collect();
    let route = names.join(" → ");
    if action_count > MAX_ROUTE_ACTIONS {
        format!("{route} … ({action_count} actions)")
    } else {
        route
    }
}
