//! `export` writes bundles of evidence, which an auditor can check without the store.

use untaken_testkit::spans::calls;

use crate::harness::{Folder, NO_HOT, Output, REFUND, copy, text};

const BUNDLE: &str = "bundle";

/// A store whose hot tier has expired. The cold tier has the example, and a run that called a tool
/// whose name looks like a spreadsheet formula. A third run only read, so it left no evidence.
fn cold_store() -> Folder {
    let folder = Folder::with_example();
    folder.import(&[calls(1, &["=cmd"]), calls(2, &["get_a"])].concat());
    folder.maintain(NO_HOT);
    folder
}

/// The same store, with both its runs exported to [`BUNDLE`].
fn cold_store_with_bundle() -> Folder {
    let folder = cold_store();
    // An export is itself recorded in the ledger, and the bundle must hold up after one.
    folder
        .run(&["export", REFUND, "-o", &folder.path_argument("earlier")])
        .ok();
    let bundle = folder.path_argument(BUNDLE);
    folder
        .run(&["export", "--until", "2030-01-01", "-o", &bundle])
        .prints(0, "for 2 runs");
    folder
}

fn public_key(folder: &Folder) -> String {
    let report = folder.run(&["verify", "--json"]).json();
    text(&report["public_key"]).to_owned()
}

/// A folder with a copy of the bundle and no store.
fn give_to_auditor(folder: &Folder) -> Folder {
    let auditor = Folder::new();
    copy(folder, &auditor, BUNDLE);
    auditor
}

/// The key is given either as itself or as the path of a file.
fn verify_bundle(auditor: &Folder, key: &str) -> Output {
    auditor.run(&[
        "verify",
        &auditor.path_argument(BUNDLE),
        "--public-key",
        key,
    ])
}

#[test]
fn an_export_does_not_overwrite_a_bundle() {
    let folder = cold_store();
    let export = ["export", REFUND, "-o", &folder.path_argument(BUNDLE)];
    folder.run(&export).prints(0, "for 1 run");
    folder.run(&export).fails(2, "it already exists");
}

#[test]
fn an_export_of_a_period_with_no_runs_is_refused() {
    let folder = cold_store();
    let bundle = folder.path_argument(BUNDLE);
    folder
        .run(&["export", "--since", "2030-01-01", "-o", &bundle])
        .fails(2, "no run that began in that period");
}

#[test]
fn the_spreadsheet_describes_each_write_and_holds_no_formula() {
    let folder = cold_store_with_bundle();
    let mut reader = csv::Reader::from_path(folder.path(BUNDLE).join("evidence.csv")).unwrap();
    let rows: Vec<Vec<String>> = reader.deserialize().map(Result::unwrap).collect();

    let first_action_name = &rows[0][4];
    assert!(!first_action_name.starts_with('='), "{rows:?}");
    let refund = [
        "support",
        "user:5521",
        "issue_refund",
        r#"{"charge_id":"ch_3PqB94zDup","amount":49}"#,
        "irreversible",
        "success",
        "re_77TgH2m",
        "approve",
        "refunds-v7",
        "apr-311",
        "granted",
        "role:billing-lead",
    ];
    assert_eq!(rows[1][2..14], refund);
}

#[test]
fn a_bundle_is_checked_with_the_public_key_alone() {
    let folder = cold_store_with_bundle();
    let auditor = give_to_auditor(&folder);
    // An editor may add a byte order mark and white space.
    let key_file = auditor.write("key.txt", format!("\u{feff}{} \r\n", public_key(&folder)));
    verify_bundle(&auditor, &key_file).prints(0, "Verified 2 runs and 6 ledger entries");

    let other_key = public_key(&Folder::with_example());
    verify_bundle(&auditor, &other_key).prints(1, "this key did not sign it");
    verify_bundle(&auditor, "nonsense").fails(2, "not a public key");
}

#[test]
fn any_change_to_a_bundle_is_named() {
    let folder = cold_store_with_bundle();
    let key = public_key(&folder);
    let verify_after_replacing = |file: &str, from: &str, to: &str| {
        let auditor = give_to_auditor(&folder);
        let path = auditor.path(BUNDLE).join(file);
        let original = std::fs::read_to_string(&path).unwrap();
        std::fs::write(&path, original.replace(from, to)).unwrap();
        verify_bundle(&auditor, &key)
    };

    verify_after_replacing("evidence.csv", "billing-lead", "billing-boss")
        .prints(1, "evidence.csv: it is not the file that was signed");
    verify_after_replacing("runs.jsonl", "billing-lead", "billing-boss")
        .prints(1, "runs.jsonl: line 2, run 38b4");
    verify_after_replacing("runs.jsonl", r#"amount\":49"#, r#"amount\":4"#)
        .prints(1, "runs.jsonl: line 2, run 38b4");
    verify_after_replacing("ledger.jsonl", "granted", "refused")
        .prints(1, "ledger.jsonl: line 4 is not in the ledger");
}
