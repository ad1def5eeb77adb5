//! Tells whether a finding has lately touched more or less of its workflow.

use untaken_model::Time;

use crate::across_runs::WorkflowHistory;
use crate::day::Day;
use crate::finding::Trend;

/// These last days are compared with the others that are shown.
const RECENT_DAYS: usize = 3;
const MIN_STANDARD_ERRORS: f64 = 3.0;
const MIN_RATIO: f64 = 1.5;
/// The normal approximation says nothing about fewer.
const MIN_RUNS: f64 = 5.0;

/// `daily_runs` are the finding's, for the days that end with today.
pub fn trend(first_seen: Time, daily_runs: &[u64], history: &WorkflowHistory, now: Time) -> Trend {
    let today = Day::of(now);
    if Day::of(first_seen) >= Day(today.0 - 1) {
        return Trend::New;
    }

    let hits = daily_runs.iter().sum::<u64>() as f64;
    let recent_hits = daily_runs.iter().rev().take(RECENT_DAYS).sum::<u64>() as f64;
    let runs = history.runs_since(today.first_shown()) as f64;
    let recent_runs = history.runs_since(Day(today.0 + 1 - RECENT_DAYS as i64)) as f64;
    if hits < MIN_RUNS || recent_runs == 0.0 || recent_runs == runs {
        return Trend::Steady;
    }

    let recent_rate = recent_hits / recent_runs;
    let earlier_rate = (hits - recent_hits) / (runs - recent_runs);
    let rate = (hits / runs).min(1.0);
    let variance = rate * (1.0 - rate) * (1.0 / recent_runs + 1.0 / (runs - recent_runs));
    if (recent_rate - earlier_rate).abs() <= MIN_STANDARD_ERRORS * variance.sqrt() {
        Trend::Steady
    } else if recent_rate >= MIN_RATIO * earlier_rate {
        Trend::Rising
    } else if earlier_rate >= MIN_RATIO * recent_rate {
        Trend::Falling
    } else {
        Trend::Steady
    }
}
