//! Damage that only a comparison of the catalog with the files and the ledger can show.

use crate::gate::gate;
use crate::harness::{EXAMPLE, Folder};
use crate::spans::*;

#[test]
fn verify_covers_every_tenant() {
    let folder = Folder::new();
    folder
        .import(&calls(1, &["get_order"]))
        .run(&["import", EXAMPLE, "--tenant", "acme"])
        .ok();
    folder.run(&["maintain"]).ok();
    folder.run(&["verify"]).prints(0, "acme");
    std::fs::remove_dir_all(folder.path("data/cold")).unwrap();
    folder.run(&["verify"]).prints(1, "cold");
    folder.run(&["verify", "--tenant", "default"]).ok();
}

#[test]
fn a_changed_value_in_the_catalog_is_an_error_and_deletes_nothing() {
    let of_first = format!("WHERE run_id = x'{RUN}'");
    for change in [
        format!(
            "UPDATE receipts SET place = (SELECT place FROM receipts WHERE run_id = x'{}') {of_first}",
            run_id(2)
        ),
        format!("UPDATE receipts SET arrived_at = arrived_at - (1 << 58) {of_first}"),
        format!("DELETE FROM receipts {of_first}"),
        format!("UPDATE pins SET hold = 0 {of_first}"),
        "DELETE FROM pins".into(),
        "UPDATE settings SET value = replace(value, '90', '10') WHERE name = 'keeping'".into(),
    ] {
        let folder = Folder::new();
        folder.import(&[calls(1, &["issue_refund"]), calls(2, &["get_order"])].concat());
        folder.run(&["pin", RUN, "--hold"]).ok();
        folder.run(&["maintain"]).ok();
        folder.run(&["verify"]).ok();
        let catalog = rusqlite::Connection::open(folder.path("data/catalog.sqlite")).unwrap();
        assert_eq!(catalog.execute(&change, ()).unwrap(), 1, "{change}");
        drop(catalog);

        assert_ne!(folder.run(&["verify"]).code, 0, "{change}");
        assert_ne!(
            gate(&folder, "never = 'issue_refund'", &[]).code,
            0,
            "{change}"
        );
        assert_ne!(folder.run(&["erase", RUN, "--yes"]).code, 0, "{change}");
    }
}

#[test]
fn verify_reads_the_payloads() {
    let folder = Folder::new();
    let payloads = &crate::harness::files_under(
        &folder
            .import(&calls(1, &["get_order"]))
            .path("data/payloads"),
    )[0];
    let mut bytes = std::fs::read(payloads).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(payloads, bytes).unwrap();
    folder.run(&["verify"]).prints(1, "payloads");
}
