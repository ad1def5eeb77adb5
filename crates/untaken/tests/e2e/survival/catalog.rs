//! Damage that shows only when the catalog is compared with the files and the ledger.

use untaken_testkit::spans::{RUN, calls, run_id};

use crate::harness::{EXAMPLE, Folder, files_under};

#[test]
fn verify_covers_every_tenant() {
    let folder = Folder::new();
    folder.import(&calls(1, &["get_order"]));
    folder.run(&["import", EXAMPLE, "--tenant", "acme"]).ok();
    folder.run(&["maintain"]).ok();
    folder.run(&["verify"]).prints(0, "acme");

    // Only acme's run has a cold record.
    std::fs::remove_dir_all(folder.path("data/cold")).unwrap();
    folder.run(&["verify"]).prints(1, "cold");
    folder.run(&["verify", "--tenant", "default"]).ok();
}

#[test]
fn verify_reads_the_payloads() {
    let folder = Folder::new();
    folder.import(&calls(1, &["get_order"]));

    let payloads = files_under(&folder.path("data/payloads")).remove(0);
    let mut bytes = std::fs::read(&payloads).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(&payloads, bytes).unwrap();

    folder.run(&["verify"]).prints(1, "payloads");
}

#[test]
fn a_changed_value_in_the_catalog_is_an_error_and_deletes_nothing() {
    let of_held_run = format!("WHERE run_id = x'{RUN}'");
    let place_of_other_run = format!("SELECT place FROM receipts WHERE run_id = x'{}'", run_id(2));
    for change in [
        &format!("UPDATE receipts SET place = ({place_of_other_run}) {of_held_run}"),
        &format!("UPDATE receipts SET arrived_at = arrived_at - (1 << 58) {of_held_run}"),
        &format!("DELETE FROM receipts {of_held_run}"),
        &format!("UPDATE pins SET hold = 0 {of_held_run}"),
        "DELETE FROM pins",
        "UPDATE settings SET value = replace(value, '90', '10') WHERE name = 'keeping'",
    ] {
        check_change_is_noticed(change);
    }
}

/// `change` is a statement that changes one row, in a store where [`RUN`] is under a legal hold.
fn check_change_is_noticed(change: &str) {
    let folder = Folder::new();
    folder.import(&[calls(1, &["issue_refund"]), calls(2, &["get_order"])].concat());
    folder.run(&["pin", RUN, "--hold"]).ok();
    folder.run(&["maintain"]).ok();
    folder.run(&["verify"]).ok();

    let changed_rows = folder.open_catalog().execute(change, ()).unwrap();
    assert_eq!(changed_rows, 1, "{change}");

    let rules = folder.write("rules.toml", "[[rule]]\nnever = 'issue_refund'");
    assert_ne!(folder.run(&["verify"]).code, 0, "{change}");
    assert_ne!(folder.run(&["gate", &rules]).code, 0, "{change}");
    assert_ne!(folder.run(&["erase", RUN, "--yes"]).code, 0, "{change}");
}
