//! The rules that need only one run. Each has one file.

mod repeated_write;

use untaken_model::Run;

use crate::signal::Signal;

/// False for a trace of ordinary software, and for a run whose steps another run has too.
pub fn can_have_signals(run: &Run) -> bool {
    run.overview.is_agent && run.overview.duplicate_of_run_id.is_none()
}

/// The signals that the run shows by itself: one for each subject, in the order of their subjects.
pub fn signals_of(run: &Run) -> Vec<Signal> {
    let mut signals = Vec::new();
    if !can_have_signals(run) {
        return signals;
    }
    repeated_write::check(run, &mut signals);

    // The sort is stable, so each subject keeps its first step.
    signals.sort_by(|left, right| left.subject.cmp(&right.subject));
    signals.dedup_by(|later, earlier| later.subject == earlier.subject);
    signals
}
