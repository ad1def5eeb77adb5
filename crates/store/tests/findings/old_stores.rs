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
