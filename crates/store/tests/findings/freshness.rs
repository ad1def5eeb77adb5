//! A list includes the runs that had finished before it was asked for.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use untaken_store::SettleScope;

use crate::script::{double_refund, routine};
use crate::shop::Shop;

#[test]
fn a_reader_has_the_server_settle_finished_runs_and_late_spans_at_once() {
    let [late_span, rest] = double_refund(1).split_off_last_step();
    let [unfinished, _] = routine(3).split_off_last_step();
    let shop = Shop::with_runs([rest]);
    shop.append([late_span, double_refund(2), unfinished]);
    let settle = || {
        shop.store
            .engine
            .settle(SettleScope::OwnShard, shop.now)
            .unwrap()
    };
    // The clock stands still, so no run becomes ready by itself.
    assert_eq!(settle().runs, 0);

    let has_answer = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !has_answer.load(Ordering::Relaxed) {
                settle();
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        let waited =
            shop.store
                .findings
                .wait_for_server(&shop.tenant, shop.now, Duration::from_secs(60));
        has_answer.store(true, Ordering::Relaxed);
        waited.unwrap();
    });
    assert_eq!(shop.only_finding().runs, 2);
    assert_eq!(shop.count("pending"), 1);
}

#[test]
fn with_no_server_a_reader_does_not_wait_and_is_told_to_settle() {
    let shop = Shop::new();
    shop.append([double_refund(1)]);
    let findings = &shop.store.findings;
    findings
        .wait_for_server(&shop.tenant, shop.now, Duration::from_secs(3600))
        .unwrap();
    assert!(findings.is_left_behind(&shop.tenant, shop.now).unwrap());
}
