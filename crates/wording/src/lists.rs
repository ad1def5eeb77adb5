//! What is said about a list of runs: its length, the names that it does not know, and how far a
//! search of the text went.

use untaken_model::{PolicyOutcome, Status};
use untaken_reports::search::SearchProgress;
use untaken_reports::{ListTotals, RunFilter, UnknownName};

use crate::format::{format_time, in_words, pluralize};

/// Such as "1 run, with 10 failed calls of get_order". A figure that counts calls leads to a list
/// of runs, so the list names both.
pub fn describe_totals(totals: &ListTotals, filter: &RunFilter) -> String {
    let runs = pluralize(totals.runs, "run");
    if totals.cold_runs > 0 {
        return format!("{runs}, {} of them only in the cold tier", totals.cold_runs);
    }
    // A policy's outcome may be that of a decision, which is no call.
    if totals.calls == 0 {
        return runs;
    }

    let noun = match filter.action_status {
        Some(Status::Failed) => "failed call",
        _ => "call",
    };
    let mut text = format!("{runs}, with {}", pluralize(totals.calls, noun));
    if let Some(action) = &filter.action {
        text += &format!(" of {action}");
    }
    if let Some(status) = filter.action_status
        && status != Status::Failed
    {
        text += &format!(" whose status is {}", in_words(status));
    }
    match filter.policy_outcome {
        Some(PolicyOutcome::Deny) => text + " that a policy denied",
        Some(outcome) => format!("{text} on which a policy said {}", in_words(outcome)),
        None => text,
    }
}

/// The sentence that the suggestions follow. It has no full stop.
pub fn describe_unknown_name(name: &UnknownName) -> String {
    let lead = match (name.suggestions.is_empty(), name.are_similar) {
        (true, _) => "",
        (false, true) => ". Similar:",
        (false, false) => ". The commonest:",
    };
    format!("no run has the {} “{}”{lead}", name.parameter, name.given)
}

/// For a list that has fallen back on [`RunFilter::without_record_kind`].
pub fn describe_ignored_kind(filter: &RunFilter) -> String {
    let reference = filter.entity.as_deref().or(filter.find.as_deref());
    format!(
        "no run has “{}”; these have that id, under another kind or none",
        reference.unwrap_or_default()
    )
}

/// Such as "3 runs found. Searched 142 runs, back to 2026-03-01 09:30:00 UTC."
pub fn describe_search(progress: &SearchProgress) -> String {
    let mut text = format!(
        "{} found. Searched {}",
        pluralize(progress.found, "run"),
        pluralize(progress.searched, "run")
    );
    if let Some(time) = progress.back_to {
        text += &format!(", back to {} UTC", format_time(time));
    }
    text.push('.');
    if progress.without_payloads > 0 {
        text += &format!(
            " Could not search {} whose payloads are gone.",
            pluralize(progress.without_payloads, "run")
        );
    }
    text
}
