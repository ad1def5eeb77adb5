//! Decides which pending runs settle now, and which of them share a segment.

use foldhash::HashSet;
use untaken_model::{RunId, Time};

use super::SettleScope;
use super::families::Families;
use crate::catalog::Volume;
use crate::catalog::pending::PendingRun;
use crate::engine::backlog;
use crate::parallel;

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

/// Runs are spread over cores only in segments of this size or more, which compaction leaves alone.
const SMALLEST_PART: Volume = Volume {
    records: 20_000,
    bytes: 64 << 20,
};
/// A server that keeps up writes one good segment at a time, which takes less space than two halves.
const SMALLEST_PART_OF_SERVER: Volume = Volume {
    records: 32_000,
    bytes: 128 << 20,
};

/// `runs` are in order of their first arrival. A reader is waiting for the `awaited` ones. An
/// embedded store has no shards.
pub(super) fn runs_to_settle(
    mut runs: Vec<PendingRun>,
    awaited: &HashSet<RunId>,
    is_backlogged: bool,
    shard_count: usize,
    now: Time,
) -> Vec<PendingRun> {
    let is_ready = |run: &PendingRun| ready_at(run, now) <= now.0 || awaited.contains(&run.run_id);
    let ready_volume: Volume = runs
        .iter()
        .filter(|run| is_ready(run))
        .map(PendingRun::volume)
        .sum();
    let has_waited_long_enough = runs
        .iter()
        .any(|run| ready_at(run, now) + GATHERING_TIME <= now.0 || awaited.contains(&run.run_id));

    // The limit on the backlog is for the whole fleet, whose nodes gather at most half of it in all.
    let share = backlog::limit_for(shard_count).divided_by(2 * shard_count.max(1) as u64);

    if ready_volume.reaches(GOOD_SEGMENT) || ready_volume.reaches(share) {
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

/// Divides the runs into groups that can be built at the same time, since each has whole families.
pub(super) fn split_into_segments(
    runs: &mut [PendingRun],
    scope: SettleScope,
) -> Vec<&[PendingRun]> {
    let families = Families::of(runs);
    families.bring_together(runs);
    let total: Volume = runs.iter().map(PendingRun::volume).sum();
    let threads = parallel::thread_count();

    // The first segments are a little smaller than the later ones, so that each is committed while
    // the next is still being built.
    let weights: Vec<f64> = (0..count_segments(total, scope, threads))
        .map(|index| (10 + index.min(threads - 1)) as f64)
        .collect();
    let total_work: f64 = runs.iter().map(work_of).sum();
    let work_per_weight = total_work / weights.iter().sum::<f64>();
    let mut shares = weights.iter().map(|weight| weight * work_per_weight);

    let mut groups = Vec::new();
    let mut start = 0;
    let mut work_left = shares.next().unwrap_or(f64::INFINITY);
    for (index, run) in runs.iter().enumerate() {
        if work_left <= 0.0 && families.key(&runs[index - 1]) != families.key(run) {
            groups.push(&runs[start..index]);
            start = index;
            work_left += shares.next().unwrap_or(f64::INFINITY);
        }
        work_left -= work_of(run);
    }
    if start < runs.len() {
        groups.push(&runs[start..]);
    }
    groups
}

fn count_segments(total: Volume, scope: SettleScope, threads: usize) -> usize {
    let smallest_part = match scope {
        SettleScope::OwnShard => SMALLEST_PART_OF_SERVER,
        SettleScope::Ready | SettleScope::Due | SettleScope::All => SMALLEST_PART,
    };
    let fewest = (total.ratio_to(FULL_SEGMENT).ceil() as usize).max(1);
    let most = total.ratio_to(smallest_part) as usize;
    fewest.next_multiple_of(threads).min(most).max(fewest)
}

/// A rough measure of the time that the run takes to settle. It is never zero.
fn work_of(run: &PendingRun) -> f64 {
    let volume = run.volume();
    1.0 + volume.records as f64 + volume.bytes as f64 / 4096.0
}

/// When the run becomes ready to settle, in nanoseconds since the epoch.
fn ready_at(run: &PendingRun, now: Time) -> i64 {
    // A run that arrived under a clock which was far ahead might otherwise wait for years.
    if run.chunks[0].arrived_at.0 > now.0.saturating_add(MAX_PENDING_TIME) {
        return now.0 - GATHERING_TIME;
    }
    let deadline = run.deferred_until().map_or(i64::MAX, |time| time.0);
    let Some(first_fresh) = run.fresh_chunks().next() else {
        return deadline;
    };
    let quiet_time = if run.has_root_span() {
        QUIET_TIME_AFTER_ROOT
    } else {
        QUIET_TIME_WITHOUT_ROOT
    };
    let quiet_at = run.last_arrival().0 + quiet_time;
    let pending_until = first_fresh.arrived_at.0 + MAX_PENDING_TIME;
    quiet_at.min(pending_until).min(deadline)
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
