//! The cached rows of the runs that have not settled.

use std::thread;

use serde_json::json;
use untaken_assembly::RuleSections;
use untaken_model::table::Row;
use untaken_model::{Aggregate, Effect};
use untaken_store::ScanOptions;
use untaken_testkit::spans::{Span, tool};

use crate::test_store::{NOW, TestStore};

fn assembled_runs(store: &TestStore) -> u64 {
    store.store.engine.open_run_usage().assembled_runs
}

fn add_late_call(store: &TestStore, run: u64, span: u64) {
    store.append(&[tool(span, "get_order", json!({}), json!("ok")).in_run(run)]);
}

fn aggregates(store: &TestStore) -> Vec<String> {
    let mut rows = Vec::new();
    let mut add_batch = |batch| {
        let batch_rows = untaken_store::rows::<Aggregate>(&batch).unwrap();
        rows.extend(batch_rows.iter().map(|row| format!("{row:?}")));
        std::ops::ControlFlow::Continue(())
    };
    let table = &Aggregate::TABLE;
    let result = store
        .store
        .stream_table(&store.tenant, table, NOW, &mut add_batch);
    result.unwrap();
    rows.sort();
    rows
}

#[test]
fn many_readers_assemble_each_open_run_once() {
    let store = TestStore::new();
    store.append_runs(1..101);
    thread::scope(|scope| {
        for _viewer in 0..6 {
            scope.spawn(|| store.scan(&ScanOptions::default()));
        }
    });
    aggregates(&store);
    assert_eq!(assembled_runs(&store), 100);
}

#[test]
fn only_the_runs_that_changed_are_assembled_again() {
    let store = TestStore::new();
    store.append_runs(1..51);
    store.settle();
    store.append_runs(51..101);
    store.scan(&ScanOptions::default());

    add_late_call(&store, 7, 9);
    add_late_call(&store, 70, 9);
    store.append_runs(101..102);
    assert_eq!(store.scan(&ScanOptions::default()), store.read_runs(1..102));
    assert_eq!(assembled_runs(&store), 50 + 3);
}

#[test]
fn rows_and_aggregates_that_were_updated_in_steps_equal_the_settled_ones() {
    let store = TestStore::new();
    store.append_runs(1..20);
    store.settle();
    for step in 0..12 {
        store.append_runs(20 + step..21 + step);
        add_late_call(&store, 1 + step % 5, 10 + step);
        add_late_call(&store, 20, 10 + step);
        aggregates(&store);
        if step == 6 {
            store.settle();
        }
    }
    let open = (store.scan(&ScanOptions::default()), aggregates(&store));
    store.settle();
    let settled = (store.scan(&ScanOptions::default()), aggregates(&store));
    assert_eq!(open, settled);
}

#[test]
fn a_change_of_the_settings_reaches_the_open_runs() {
    let store = TestStore::new();
    store.append_runs(1..2);
    let effect = || store.scan(&ScanOptions::default())[0].actions[0].effect;
    assert_ne!(effect(), Effect::Irreversible);

    let rules: RuleSections = toml::from_str("[actions]\nirreversible = ['get_order']").unwrap();
    let settings = &store.store.settings;
    settings.configure(&rules, &Default::default()).unwrap();
    assert_eq!(effect(), Effect::Irreversible);
}

#[test]
fn the_memory_of_open_runs_is_counted_until_they_have_settled() {
    let store = TestStore::new();
    let engine = &store.store.engine;
    store.append_runs(1..10);
    let snapshot = engine.snapshot(&store.tenant).unwrap();
    store.settle();
    engine.release_idle_memory(NOW);
    assert!(engine.open_run_usage().bytes > 0);

    drop(snapshot);
    assert_eq!(engine.open_run_usage().bytes, 0);
}

#[test]
fn an_erasure_drops_the_cached_rows() {
    let store = TestStore::new();
    store.append_runs(1..10);
    store.scan(&ScanOptions::default());
    store.erase(3);
    assert_eq!(store.store.engine.open_run_usage().bytes, 0);

    add_late_call(&store, 3, 9);
    assert_eq!(store.scan(&ScanOptions::default()).len(), 8);
}
