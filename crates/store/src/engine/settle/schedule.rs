//! Decides which pending runs settle now, and which of them share a segment.

use untaken_model::Time;

use crate::catalog::Volume;
use crate::catalog::pending::PendingRun;

const SECOND: i64 = 1_000_000_000;
/// When a run's root span arrives, its other spans may still be on their way in other requests.
const QUIET_TIME_AFTER_ROOT: i64 = SECOND / 2;
const QUIET_TIME_WITHOUT_ROOT: i64 = 60 * SECOND;
/// A run that never goes quiet would otherwise keep every batch that holds any of its records.
const MAX_PENDING_TIME: i64 = 600 * SECOND;
/// How long a run that is ready waits for enough others to make a segment of a good size.
const GATHERING_TIME: i64 = 5 * SECOND;

const GOOD_SEGMENT: Volume = Volume {
    records: 48_000,
    bytes: 192 << 20,
};
const FULL_SEGMENT: Volume = Volume {
    records: 128_000,
    bytes: 512 << 20,
};

/// `runs` are in order of their first arrival.
pub(super) fn runs_to_settle(
    mut runs: Vec<PendingRun>,
    is_backlogged: bool,
    now: Time,
) -> Vec<PendingRun> {
    let is_ready = |run: &PendingRun| ready_at(run, now) <= now.0;
    let ready_volume: Volume = runs
        .iter()
        .filter(|run| is_ready(run))
        .map(PendingRun::volume)
        .sum();
    let has_waited_long_enough = runs
        .iter()
        .any(|run| ready_at(run, now) + GATHERING_TIME <= now.0);

    if ready_volume.reaches(GOOD_SEGMENT) {
        runs.retain(is_ready);
    } else if is_backlogged {
        // Unfinished runs are holding up senders. The oldest settle now, and will get a new version
        // when more of their records arrive.
        runs.truncate(count_fitting_in_segment(&runs));
    } else if has_waited_long_enough {
        runs.retain(is_ready);
    } else {
        runs.clear();
    }
    runs
}

pub(super) fn split_into_segments(mut runs: &[PendingRun]) -> Vec<&[PendingRun]> {
    let mut groups = Vec::new();
    while !runs.is_empty() {
        let (group, rest) = runs.split_at(count_fitting_in_segment(runs));
        groups.push(group);
        runs = rest;
    }
    groups
}

/// When the run becomes ready to settle, in nanoseconds since the epoch.
fn ready_at(run: &PendingRun, now: Time) -> i64 {
    // A run that arrived under a clock which was far ahead might otherwise wait for years.
    if run.first_arrival().0 > now.0.saturating_add(MAX_PENDING_TIME) {
        return now.0 - GATHERING_TIME;
    }
    let quiet_time = if run.has_root_span() {
        QUIET_TIME_AFTER_ROOT
    } else {
        QUIET_TIME_WITHOUT_ROOT
    };
    let quiet_at = run.last_arrival().0 + quiet_time;
    quiet_at.min(run.first_arrival().0 + MAX_PENDING_TIME)
}

/// A segment takes runs until it is full, so it takes at least one.
fn count_fitting_in_segment(runs: &[PendingRun]) -> usize {
    let mut total = Volume::default();
    for (count, run) in runs.iter().enumerate() {
        if total.reaches(FULL_SEGMENT) {
            return count;
        }
        total += run.volume();
    }
    runs.len()
}
