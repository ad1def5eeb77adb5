//! Runs that were stored before there were findings.

use crate::script::{Script, double_refund, routine};
use crate::shifts::shifting;
use crate::shop::Shop;

/// Leaves the catalog as the migration from format version 1 does.
fn forget_findings(shop: &Shop) {
    let tables = "findings finding_states signals signal_counts finding_notices conversation_writes \
                  workflow_histories extreme_runs version_counts shifts";
    let mut script = "INSERT INTO signal_backlog SELECT tenant, run_id FROM receipts;".to_owned();
    for table in tables.split(' ') {
        script += &format!("DELETE FROM {table};");
    }
    shop.catalog().execute_batch(&script).unwrap();
}

fn history() -> impl Iterator<Item = Script> {
    (1..=400)
        .map(shifting)
        .chain([double_refund(500), routine(501).call("delete_account", 1)])
}

#[test]
fn old_runs_get_their_findings_and_the_webhook_is_not_told() {
    let shop = Shop::with_runs(history());
    let expected = shop.findings();
    assert_eq!(expected.len(), 3);

    forget_findings(&shop);
    assert!(
        shop.store
            .findings
            .is_left_behind(&shop.tenant, shop.now)
            .unwrap()
    );
    shop.update();
    assert_eq!(shop.findings(), expected);
    assert_eq!(shop.count("finding_notices"), 0);
    assert!(
        !shop
            .store
            .findings
            .is_left_behind(&shop.tenant, shop.now)
            .unwrap()
    );
}

#[test]
fn an_old_run_that_gets_a_late_span_first_is_counted_once() {
    let parts = history().map(Script::split_off_last_step);
    let (late, early): (Vec<_>, Vec<_>) = parts.map(|[late, early]| (late, early)).unzip();
    let shop = Shop::with_runs(early);
    forget_findings(&shop);

    shop.send(late[..300].to_vec());
    shop.send(late[300..].to_vec());
    assert_eq!(shop.findings(), Shop::with_runs(history()).findings());
}

#[test]
fn a_write_that_only_the_aggregates_remember_is_not_new() {
    let deletion = |number| routine(number).call("delete_account", number);
    let shop = Shop::with_runs([deletion(0)]);
    shop.send((4000..4120).map(routine).chain([deletion(5000)]));
    shop.erase(0);

    forget_findings(&shop);
    shop.update();
    assert_eq!(shop.findings(), []);
}

#[test]
fn the_counts_are_said_to_be_partial_until_the_old_runs_have_been_read() {
    let shop = Shop::with_runs([double_refund(1), double_refund(2)]);
    shop.send([double_refund(3)]);
    forget_findings(&shop);
    let unread_runs = || {
        let caveats = shop.store.findings.caveats(&shop.tenant);
        caveats.unwrap().unread_runs
    };
    assert_eq!(unread_runs(), 3);

    let stop_at_once = || true;
    let findings = &shop.store.findings;
    findings
        .update(&shop.tenant, shop.now, &stop_at_once)
        .unwrap();
    let partial = shop.only_finding();
    assert!(partial.is_partial);
    assert_eq!(partial.runs + unread_runs(), 3);

    shop.update();
    assert_eq!(unread_runs(), 0);
    assert!(!shop.only_finding().is_partial);
}
