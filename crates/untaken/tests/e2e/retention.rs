//! What the store deletes and when: sampling, expiry, pins and erasure.

mod clock;
mod cold_filters;
mod erasure;
mod people;
mod pins;
mod revisions;
mod sampling;
mod sampling_reviews;
mod settings;
mod simulation;
mod thinning;
mod tiers;

use serde_json::Value;
use untaken_model::Time;

use crate::harness::Folder;

const MINUTE: i64 = 60_000_000_000;
const DAY: i64 = 24 * 60 * MINUTE;

/// When the testkit's spans begin, in nanoseconds. A test that has its own clock starts it here.
const START: i64 = 1_790_000_000_000_000_000;

/// A configuration under which sampling at once drops every run that it has no reason to keep.
/// It ends inside `[sampling]`, so a test can append more keys of that section.
const DROP_ALL: &str = "\
[actions]
read = ['look', 'poll', 'find']
irreversible = ['pay', 'touch']
[sampling]
keep_rate = 0
grace = '0s'
";

/// The time that is this many days after [`START`].
fn on_day(day: i64) -> Time {
    Time(START + day * DAY)
}

/// The tiers that have at least one object.
fn tiers_in_use(folder: &Folder) -> Vec<&'static str> {
    ["payloads", "hot", "cold", "pinned"]
        .into_iter()
        .filter(|tier| !folder.objects(tier).is_empty())
        .collect()
}

/// Asserts some of the record counts in a report of `maintain`.
#[track_caller]
fn assert_record_counts(report: &Value, expected: &[(&str, u64)]) {
    let records = &report["records"];
    for &(name, count) in expected {
        assert_eq!(records[name], count, "{name} of {records}");
    }
}
