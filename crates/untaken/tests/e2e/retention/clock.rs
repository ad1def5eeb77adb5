//! How the time of arrival, and a wrong clock, affect expiry.

use serde_json::Value;
use untaken_retention::RetentionReport;
use untaken_store::{DuplicateCheck, PassMode, SettleScope, Store};
use untaken_testkit::spans::calls;

use super::on_day;
use crate::harness::{Folder, append_spans, apply_retention};

const TEN_YEARS: i64 = 3650;

fn send_on_day(store: &Store, day: i64, spans: &[Value]) {
    append_spans(store, spans, DuplicateCheck::Later, on_day(day));
    store.engine.settle(SettleScope::All, on_day(day)).unwrap();
}

fn apply_retention_on_day(store: &Store, day: i64) -> RetentionReport {
    apply_retention(
        store,
        &store.settings.retention(),
        PassMode::Requested,
        on_day(day),
    )
}

#[track_caller]
fn assert_nothing_expires_on_day(store: &Store, day: i64) {
    let report = apply_retention_on_day(store, day);
    assert_eq!(report.payloads_expired, 0);
    assert_eq!(report.hot_expired, 0);
}

#[test]
fn a_clock_that_is_wildly_wrong_deletes_nothing_until_it_is_trusted() {
    let folder = Folder::new();
    let store = folder.open_store();

    // The clock is far ahead during a pass.
    send_on_day(&store, 0, &calls(1, &["get_order"]));
    assert_nothing_expires_on_day(&store, TEN_YEARS);

    // The clock is far behind when a run arrives.
    send_on_day(&store, -TEN_YEARS, &calls(2, &["get_order"]));
    assert_nothing_expires_on_day(&store, 1);

    store.settings.trust_clock(on_day(TEN_YEARS)).unwrap();
    assert_eq!(apply_retention_on_day(&store, TEN_YEARS).hot_expired, 2);
}

#[test]
fn payloads_expire_from_a_runs_last_span() {
    let folder = Folder::new();
    let store = folder.open_store();
    let spans = calls(1, &["get_order", "issue_refund"]);
    send_on_day(&store, 0, &spans[..1]);
    send_on_day(&store, 13, &spans[1..]);

    // By default payloads are kept for 14 days.
    assert_eq!(apply_retention_on_day(&store, 15).payloads_expired, 0);
    assert_eq!(apply_retention_on_day(&store, 26).payloads_expired, 0);
    assert_eq!(apply_retention_on_day(&store, 28).payloads_expired, 1);
}
