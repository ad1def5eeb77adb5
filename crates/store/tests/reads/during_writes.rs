//! Verification, backups and erasure, while other work goes on.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::json;
use tempfile::TempDir;
use untaken_store::{Error, OpenMode, Options, ScanMonitor, ScanOptions, Store, admin};
use untaken_testkit::spans::{Span, agent, tool};

use crate::test_store::{TestStore, requester, run_id};

/// Calls `work` while another thread appends, settles, compacts and erases. Each settle writes a
/// cold segment and a ledger entry.
fn during_writes(store: &TestStore, work: impl FnOnce()) {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for number in (1001..).step_by(2) {
                store.append_runs(number..number + 2);
                store.settle();
                if number % 7 == 0 {
                    store.erase(number);
                }
                if is_done.load(Ordering::Relaxed) {
                    return;
                }
            }
        });
        let _stop = scopeguard::guard((), |()| is_done.store(true, Ordering::Relaxed));
        work();
    });
}

fn store_with_cold_records() -> TestStore {
    let store = TestStore::new();
    let rules = toml::from_str("[actions]\nirreversible = ['issue_refund']").unwrap();
    let settings = &store.store.settings;
    settings.configure(&rules, &Default::default()).unwrap();
    store.append_runs(1..20);
    store.settle();
    store
}

#[test]
fn verification_finds_no_fault_in_a_store_that_is_changing() {
    let store = store_with_cold_records();
    during_writes(&store, || {
        for _attempt in 0..40 {
            let monitor = ScanMonitor::default();
            let report = admin::verify(&store.store, &store.tenant, None, &[], &monitor).unwrap();
            assert_eq!(report.faults, Vec::<String>::new());
            assert!(report.cold_files > 0 && report.hot_files > 0);
        }
    });
}

#[test]
fn a_backup_of_a_store_that_is_changing_verifies() {
    let store = store_with_cold_records();
    during_writes(&store, || {
        for _attempt in 0..8 {
            let target = TempDir::new().unwrap();
            let monitor = ScanMonitor::default();
            let backup = admin::backup(&store.store, target.path(), &requester(), &monitor);
            assert!(backup.unwrap().checked.is_sound());

            let copy = Store::open(target.path(), OpenMode::Write, Options::default()).unwrap();
            let report = admin::verify(&copy, &store.tenant, None, &[], &monitor).unwrap();
            assert_eq!(report.faults, Vec::<String>::new());
        }
    });
}

#[test]
fn a_person_is_found_in_runs_that_are_being_moved() {
    let store = TestStore::new();
    let address = "maria@example.com";
    during_writes(&store, || {
        for number in 1..12 {
            let call = tool(2, "look_up", json!({ "email": address }), json!("ok"));
            store.append(&[call.in_run(number), agent().in_run(number)]);
            let retention = &store.store.retention;
            let found = retention.find_runs_of_person(&store.tenant, address, &[]);
            assert_eq!(found.unwrap(), (1..=number).map(run_id).collect());
        }
    });
}

#[test]
fn a_cancelled_verification_stops() {
    let store = store_with_cold_records();
    let monitor = ScanMonitor::default();
    monitor.cancel();
    let result = admin::verify(&store.store, &store.tenant, None, &[], &monitor);
    assert!(matches!(result, Err(Error::Cancelled)));
}

#[test]
fn an_erasure_during_a_scan_says_that_files_linger_until_the_scan_ends() {
    let store = TestStore::new();
    store.append_runs(1..4);
    store.settle();
    let count_segments = || store.folder.path().join("hot").read_dir().unwrap().count();

    let options = ScanOptions::default();
    let result = store.store.engine.scan(&store.tenant, &options, |_, _| {
        assert!(store.erase(2).lingers);
        assert_eq!(count_segments(), 2);
        ControlFlow::Break(())
    });
    result.unwrap();
    store.settle();
    assert_eq!(count_segments(), 1);
    assert!(!store.erase(3).lingers);
}

#[test]
fn an_erasure_takes_only_its_run_out_of_a_segment_with_several_blocks() {
    let store = TestStore::new();
    let result = |number: u64| format!("{number:03} ").repeat(200_000);
    for number in 1..=16 {
        let call = tool(2, "read_file", json!({}), json!(result(number)));
        store.append(&[call.in_run(number), agent().in_run(number)]);
    }
    store.settle();
    // In a block in the middle, at the end of the first, and at the start of the first.
    let erased = [8, 6, 1];
    for number in erased {
        store.erase(number);
    }

    let engine = &store.store.engine;
    for number in 1..=16 {
        let raw = engine.read_raw(&store.tenant, run_id(number), &requester());
        let has_result = raw.is_ok_and(|raw| raw.to_string().contains(&result(number)));
        assert_eq!(has_result, !erased.contains(&number), "run {number}");
    }
}
