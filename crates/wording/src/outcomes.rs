//! Says how a run ended, what its reviewers made of it, and what it cost.

use untaken_model::{Overview, Run};

use crate::format::{format_score, in_words};

/// What a run is called if it ended without an error, and nothing says that it did what was wanted.
pub const FINISHED: &str = "finished";

/// The most scores that are shown beside a run's status.
const MAX_SCORES: usize = 3;

pub fn describe_status(overview: &Overview) -> String {
    if overview.has_only_finished() {
        return FINISHED.into();
    }
    in_words(overview.status)
}

/// The first few current scores of the whole run, each as in "helpfulness 0.8".
pub fn describe_scores(run: &Run) -> Vec<String> {
    let mut scores = Vec::new();
    for note in &run.notes {
        if let Some(score) = note.score
            && note.is_current
            && note.span_id.is_none()
            && scores.len() < MAX_SCORES
        {
            scores.push(format!("{} {}", note.name, format_score(score)));
        }
    }
    scores
}

/// Formats an amount with no currency, since a sender's cost or a configured price may be in any.
pub fn format_cost(cost: f64) -> String {
    if cost > 0.0 && cost < 0.00005 {
        format_score(cost)
    } else if cost < 1.0 {
        format!("{cost:.4}")
    } else {
        format!("{cost:.2}")
    }
}

/// For example, "cost 0.0132 (estimated)".
pub fn describe_cost(overview: &Overview) -> Option<String> {
    let cost = format_cost(overview.cost?);
    if overview.has_estimated_cost() {
        return Some(format!("cost {cost} (estimated)"));
    }
    Some(format!("cost {cost}"))
}
