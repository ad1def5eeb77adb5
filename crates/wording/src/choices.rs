//! Says what a decision chose when a replay made it again.

use untaken_model::{Measure, Measurement, Run, SpanId};
use untaken_stats::Estimate;

use crate::format::{format_number, format_share};

/// The choices of the latest experiment that made a decision again, the commonest first. `span` is
/// the decision's. In a run with no decisions, it is the chosen action's, or else the model call's.
pub fn measured_choices(run: &Run, span: SpanId) -> Vec<&Measurement> {
    let is_choice = |measurement: &&Measurement| {
        measurement.measure == Measure::Choice && measurement.span_id == Some(span)
    };
    let mut choices: Vec<&Measurement> = run.experiments.iter().filter(is_choice).collect();
    let latest = choices.iter().map(|choice| choice.measured_at).max();
    choices.retain(|choice| Some(choice.measured_at) == latest);
    choices
}

/// For example, "3 times in 10: 30% (11% to 60%)".
pub fn describe_frequency(choice: &Measurement) -> String {
    let times = match (choice.value * choice.rollouts as f64).round() as u64 {
        1 => "once".into(),
        count => format!("{} times", format_number(count)),
    };
    let share = format_share(Estimate {
        value: choice.value,
        low: choice.low,
        high: choice.high,
    });
    format!("{times} in {}: {share}", format_number(choice.rollouts))
}
