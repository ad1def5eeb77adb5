//! Marks inferred facts, and describes rationales, notes and the measurements of experiments.

use untaken_model::{Author, Measure, Measurement, Note};
use untaken_stats::Estimate;

use crate::format::{format_difference, format_share, join_first_few};

/// This mark follows a fact that was inferred and not recorded.
pub const INFERRED_MARK: &str = "~";

pub fn inferred_mark(is_inferred: bool) -> &'static str {
    if is_inferred { INFERRED_MARK } else { "" }
}

/// Returns the rationale, with a caveat if the model wrote it about itself.
pub fn describe_rationale(text: Option<&str>, author: Option<Author>) -> Option<String> {
    let text = text?;
    match author {
        Some(Author::Model) => Some(format!("{text} (the model's own report)")),
        _ => Some(text.into()),
    }
}

/// Returns a label for the kind of measurement, and a text with what was measured.
pub fn describe_measurement(measurement: &Measurement) -> (&'static str, String) {
    let subject = &measurement.subject;
    let estimate = Estimate {
        value: measurement.value,
        low: measurement.low,
        high: measurement.high,
    };
    let label = match measurement.measure {
        Measure::Baseline => "baseline",
        Measure::Leverage if measurement.is_cause => "cause",
        Measure::Leverage => "leverage",
        Measure::Context => "cause",
        Measure::Needed => "needed",
        Measure::Habit => "habit",
        Measure::Effect => "effect",
        Measure::Repair => "repair",
        Measure::Choice => "choice",
    };
    let text = match measurement.measure {
        Measure::Baseline => format!("{} bad from {subject}", format_share(estimate)),
        Measure::Leverage | Measure::Effect => {
            format!("{subject}: {}", format_difference(estimate))
        }
        Measure::Choice => format!("{subject}: {}", format_share(estimate)),
        Measure::Context | Measure::Needed => {
            format!(
                "{}: {}",
                describe_subject(measurement),
                format_difference(estimate)
            )
        }
        Measure::Habit => format!(
            "{} bad at {subject} with only what the call needs",
            format_share(estimate)
        ),
        Measure::Repair => format!("{subject}: {} bad", format_share(estimate)),
    };
    (label, text)
}

/// The site or the intervention that a measurement is about, or the part of a context and its site.
pub fn describe_subject(measurement: &Measurement) -> String {
    let Some(kind) = measurement.part_kind else {
        return measurement.subject.to_string();
    };
    let part = kind.describe(measurement.part_name.as_deref());
    let others = match measurement.part_group {
        Some(_) => ", one of several that each suffice",
        None => "",
    };
    format!("{part}, at {}{others}", measurement.subject)
}

/// For example, "review: wrong, score 0.2".
pub fn describe_note(note: &Note) -> String {
    let mut details = Vec::new();
    if let Some(label) = &note.label {
        details.push(label.to_string());
    }
    if let Some(score) = note.score {
        details.push(format!("score {score}"));
    }
    match join_first_few(details) {
        Some(details) => format!("{}: {details}", note.name),
        None => note.name.to_string(),
    }
}
