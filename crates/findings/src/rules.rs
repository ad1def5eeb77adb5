//! The rules that need only one run. Each has one file.
//!
//! They run on every run that settles. Each starts with a test that the ordinary run fails without
//! allocating, and takes time in proportion to the run after that.

mod denial_bypassed;
mod failing_tool;
mod labelled_wrong;
mod loops;
mod no_candidate;
mod repeated_possible_write;
mod repeated_write;
mod retry_after_unknown;
mod unapproved_write;
mod unplanned_write;
mod unsourced_id;
mod write_after_failed_read;

use untaken_model::Run;

use crate::rank::more_serious_effect;
use crate::signal::Signal;

/// False for a trace of ordinary software, and for a run whose steps another run has too. Such a run
/// can still be labelled wrong.
pub fn can_have_signals(run: &Run) -> bool {
    run.overview.is_agent && run.overview.duplicate_of_run_id.is_none()
}

/// The signals that the run shows by itself: one for each subject, in the order of their subjects.
pub fn signals_of(run: &Run) -> Vec<Signal> {
    let mut signals = Vec::new();
    labelled_wrong::check(run, &mut signals);
    if can_have_signals(run) {
        repeated_write::check(run, &mut signals);
        repeated_possible_write::check(run, &mut signals);
        retry_after_unknown::check(run, &mut signals);
        unsourced_id::check(run, &mut signals);
        write_after_failed_read::check(run, &mut signals);
        denial_bypassed::check(run, &mut signals);
        unapproved_write::check(run, &mut signals);
        unplanned_write::check(run, &mut signals);
        loops::check(run, &mut signals);
        failing_tool::check(run, &mut signals);
        no_candidate::check(run, &mut signals);
    }
    merge_by_subject(signals)
}

fn merge_by_subject(mut signals: Vec<Signal>) -> Vec<Signal> {
    // The sort is stable, so each subject keeps its first step.
    signals.sort_by(|left, right| left.subject.cmp(&right.subject));
    let mut merged: Vec<Signal> = Vec::new();
    for signal in signals {
        match merged.last_mut() {
            Some(first) if first.subject == signal.subject => {
                first.times = first.times.saturating_add(signal.times);
                first.effect = more_serious_effect(first.effect, signal.effect);
            }
            _ => merged.push(signal),
        }
    }
    merged
}
