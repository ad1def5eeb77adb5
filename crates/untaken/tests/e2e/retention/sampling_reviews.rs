//! The store asks for a review of a sampling policy that may no longer suit the traffic.

use serde_json::Value;
use untaken_model::Tenant;
use untaken_retention::RetentionConfig;
use untaken_store::{DuplicateCheck, PassMode, SettleScope, Store};
use untaken_testkit::spans::{Span, agent};

use super::on_day;
use crate::harness::{Folder, append_spans, apply_retention};

const MILLISECONDS_PER_DAY: u64 = 86_400_000;

/// Adds runs that begin on this day, and returns the reasons for a review on the day after.
fn review_reasons_after(store: &Store, day: u32, run_count: u64) -> Vec<String> {
    let config: RetentionConfig = toml::from_str("[sampling]\nkeep_rate = 0.5").unwrap();
    let start = u64::from(day) * MILLISECONDS_PER_DAY;
    let first_run = 1 + 1000 * u64::from(day);
    let spans: Vec<Value> = (first_run..first_run + run_count)
        .map(|run| agent().during(start, start + 1).in_run(run))
        .collect();
    append_spans(store, &spans, DuplicateCheck::Later, on_day(-1));

    // The policy dates from its first pass, which has to come before the runs that it covers.
    let day_before = on_day(i64::from(day) - 1);
    store.engine.settle(SettleScope::All, day_before).unwrap();
    apply_retention(store, &config, PassMode::Requested, day_before);

    let day_after = on_day(i64::from(day) + 1);
    store
        .retention
        .sampling_review_reasons(&Tenant::default(), &config.sampling, day_after)
        .unwrap()
}

#[test]
fn a_review_is_asked_for_when_the_volume_has_doubled() {
    let folder = Folder::new();
    let store = folder.open_store();

    assert_eq!(review_reasons_after(&store, 0, 60), [""; 0]);
    assert_eq!(review_reasons_after(&store, 20, 110), [""; 0]);
    assert_eq!(
        review_reasons_after(&store, 40, 120),
        ["the last week had 120 runs, and the policy's first had 60"]
    );
}
