//! Scans of a tenant's runs.

use std::ops::ControlFlow;

use serde_json::json;
use untaken_model::{Action, Overview};
use untaken_store::{Error, OverviewFilter, Projection, ScanOptions};
use untaken_testkit::spans::{Span, tool};

use crate::test_store::{TestStore, run_id};

/// Runs 1 to 299: in two segments, reopened and settled, reopened and pending, and never settled.
fn store_with_every_kind_of_run() -> TestStore {
    let store = TestStore::new();
    let late_call = |run| tool(9, "get_order", json!({}), json!("ok")).in_run(run);
    store.append_runs(1..280);
    store.settle();
    store.append_runs(280..290);
    store.append(&[late_call(3)]);
    store.settle();
    store.append_runs(290..300);
    store.append(&[late_call(5), late_call(281)]);
    store
}

#[test]
fn a_scan_gives_each_run_as_it_reads_by_its_id() {
    let store = store_with_every_kind_of_run();
    let options = ScanOptions::default();
    assert_eq!(store.scan(&options), store.read_runs(1..300));

    let progress = options.monitor.progress();
    assert!(progress.total > 0 && progress.done == progress.total);
}

#[test]
fn runs_that_are_read_together_are_as_they_read_alone() {
    let store = store_with_every_kind_of_run();
    store.erase(7);
    store.append_runs(300..302);
    let numbers = Vec::from_iter((1..302).rev().chain([5]));
    let run_ids = Vec::from_iter(numbers.iter().map(|&number| run_id(number)));

    let together = store.store.engine.read_runs(&store.tenant, &run_ids);
    assert_eq!(together.unwrap(), store.read_runs(numbers));
}

#[test]
fn progress_moves_with_each_run_that_is_visited() {
    let store = TestStore::new();
    store.append_runs(1..41);
    store.settle();
    store.append_runs(41..51);
    let snapshot = store.store.engine.snapshot(&store.tenant).unwrap();

    for is_by_session in [false, true] {
        let options = ScanOptions::default();
        let mut seen = Vec::new();
        let mut look = || {
            let progress = options.monitor.progress();
            seen.push([progress.done, progress.total]);
            ControlFlow::Continue(())
        };
        let result = if is_by_session {
            snapshot.visit_sessions(&options, u64::MAX, |_turn| look())
        } else {
            snapshot.scan(&options, |_run, _arrived_at| look())
        };
        result.unwrap();
        assert_eq!(seen, Vec::from_iter((0..50).map(|done| [done, 50])));
    }
}

#[test]
fn a_filter_leaves_out_the_runs_whose_overview_fails_it() {
    let store = store_with_every_kind_of_run();
    let options = ScanOptions {
        filter: Some(OverviewFilter {
            columns: vec!["actions"],
            keeps: Box::new(|run, _arrived_at| run.overview.actions == 2),
        }),
        ..ScanOptions::default()
    };
    let mut expected = store.read_runs(1..300);
    expected.retain(|run| run.actions.len() == 2);
    assert_eq!(store.scan(&options), expected);
}

#[test]
fn a_projection_gives_only_what_it_names() {
    let store = store_with_every_kind_of_run();
    let options = ScanOptions {
        projection: Projection::default()
            .with_columns::<Overview>(&["workflow"])
            .with_columns::<Action>(&["name"])
            .with_columns::<untaken_model::Span>(&[]),
        ..ScanOptions::default()
    };
    let runs = store.scan(&options);
    assert_eq!(runs.len(), 299);
    for (run, whole) in runs.iter().zip(store.read_runs(1..300)) {
        assert_eq!(run.overview.workflow, whole.overview.workflow);
        assert_eq!(run.overview.started_at, None);
        assert_eq!(run.route(), whole.route());
        assert_eq!(run.spans.len(), whole.spans.len());
        assert!(run.mentions.is_empty());
    }
}

#[test]
fn settling_and_compaction_go_on_while_a_scan_is_paused_in_its_visitor() {
    let store = TestStore::new();
    for number in 1..8 {
        store.append_runs(number..number + 1);
        store.settle();
    }
    store.append_runs(8..9);

    let mut seen = Vec::new();
    let options = ScanOptions::default();
    let result = store.store.engine.scan(&store.tenant, &options, |run, _| {
        if seen.is_empty() {
            // No segment has been opened yet, and compaction replaces them all.
            for number in 9..30 {
                store.append_runs(number..number + 1);
                store.settle();
            }
        }
        seen.push(run.run_id);
        ControlFlow::Continue(())
    });
    result.unwrap();
    seen.sort();
    assert_eq!(seen, Vec::from_iter((1..9).map(run_id)));
}

#[test]
fn a_cancelled_scan_visits_no_further_run_and_fails() {
    let store = TestStore::new();
    store.append_runs(1..10);
    store.settle();

    let mut visits = 0;
    let options = ScanOptions::default();
    let result = store.store.engine.scan(&store.tenant, &options, |_, _| {
        visits += 1;
        options.monitor.cancel();
        ControlFlow::Continue(())
    });
    assert!(matches!(result, Err(Error::Cancelled)));
    assert_eq!(visits, 1);
}
