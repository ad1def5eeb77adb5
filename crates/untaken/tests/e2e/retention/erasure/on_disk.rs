//! What erasing a person leaves in the data folder of an embedded store, and in its backups.

use serde_json::json;
use untaken_testkit::spans::{Span, run_id, span};

use super::{AdaAndBob, refund};
use crate::harness::{Folder, Server, assert_hidden, copy, everything, files_under, items};
use crate::retention::assert_record_counts;

impl AdaAndBob {
    /// Erases Ada through a server, and returns that server.
    fn erase_ada(&self) -> Server {
        let server = self.folder.serve();
        let erase = ["erase", "--yes", "--person", "ADA@example.com", "--json"];
        let report = self.folder.run(&erase).json();
        assert_eq!(items(&report["runs"]).len(), 3);
        server
    }

    /// Asserts that Ada is gone from this store or a copy of it, and that Bob and the counts remain.
    #[track_caller]
    fn assert_ada_is_gone_from(&self, folder: &Folder) {
        let traces = [
            self.pseudonym.as_str(),
            self.digest.as_str(),
            "chat-one",
            "chat-two",
            "Parcel 1",
            "Parcel 2",
            "Parcel 3",
            "ORD-10242",
        ];
        assert_hidden(&everything(folder, true), &traces);
        assert_eq!(folder.count_found("ada@example.com"), 0);
        for run in 1..=3 {
            folder
                .run(&["show", &run_id(run), "--raw"])
                .fails(2, "have been erased");
        }

        assert_eq!(
            folder.rows("SELECT sum(calls), sum(runs) FROM aggregates"),
            ["5 5"]
        );
        folder
            .run(&["show", &run_id(4), "--raw"])
            .prints(0, "bob@example.com");
    }
}

/// The secrets in the catalog. Each opens the personal part of one cold record.
fn cold_secrets(folder: &Folder) -> Vec<Vec<u8>> {
    let catalog = folder.open_catalog();
    let mut statement = catalog
        .prepare("SELECT secret FROM cold WHERE secret IS NOT NULL")
        .unwrap();
    let secrets = statement.query_map([], |row| row.get(0)).unwrap();
    secrets.map(Result::unwrap).collect()
}

fn is_on_disk(folder: &Folder, secret: &[u8]) -> bool {
    files_under(&folder.path("data")).iter().any(|file| {
        let bytes = std::fs::read(file).unwrap();
        bytes.windows(secret.len()).any(|window| window == secret)
    })
}

#[test]
fn a_dry_run_counts_the_runs_of_every_tier_and_erases_none() {
    let folder = AdaAndBob::new().folder;
    folder
        .run(&["erase", "--person", "ADA@example.com", "--dry-run"])
        .prints(0, "Would erase 3 runs.");
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["4"]);
}

#[test]
fn a_person_goes_from_every_tier_with_the_secrets_of_their_cold_records() {
    let store = AdaAndBob::new();
    let folder = &store.folder;
    let secrets_before = cold_secrets(folder);
    assert_eq!(secrets_before.len(), 5);

    let server = store.erase_ada();
    store.assert_ada_is_gone_from(folder);
    drop(server);

    // Only Bob's two are left, in the catalog's rows or anywhere else in its files.
    assert_eq!(cold_secrets(folder).len(), 2);
    let still_on_disk = secrets_before
        .iter()
        .filter(|secret| is_on_disk(folder, secret));
    assert_eq!(still_on_disk.count(), 2);
}

#[test]
fn the_evidence_of_an_erased_persons_writes_stays() {
    let store = AdaAndBob::new();
    let folder = &store.folder;
    let cold_files = files_under(&folder.path("data/cold"));
    store.erase_ada();

    let evidence = folder.rows(&format!(
        "SELECT args, approval_status, approver, mutation_id, rationale FROM cold_actions
         WHERE run_id = '{}'",
        run_id(2)
    ));
    let arguments = r#"{"email":"<erased>","amount":49,"order_id":"<erased>"}"#;
    assert_eq!(
        evidence,
        [format!("{arguments} granted role:lead re_2000 <erased>")]
    );
    folder
        .run(&["show", &run_id(1)])
        .prints(0, "erased on request");

    assert!(cold_files.iter().all(|file| file.exists()));
    folder.run(&["verify"]).ok();
    folder
        .run(&["export", "-o", &folder.path_argument("bundle")])
        .prints(0, "for 5 runs");
}

#[test]
fn an_erased_run_can_be_neither_restored_nor_sent_again() {
    let store = AdaAndBob::new();
    let folder = &store.folder;
    store.erase_ada();

    folder
        .run(&["restore"])
        .prints(0, "Skipped 3 runs because of an erasure");

    let mut spans = refund(2, "ada", "chat-two");
    spans.push(span(10, 1, "chat-two", json!({})).in_run(2));
    folder.serve().send(&spans);
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["2"]);

    assert_record_counts(
        &folder.maintain("[retention]"),
        &[
            ("received", 20),
            ("stored", 6),
            ("duplicate", 3),
            ("expired", 3),
            ("erased", 8),
        ],
    );
    store.assert_ada_is_gone_from(folder);
}

#[test]
fn a_restored_backup_stays_erased_once_the_ledger_is_applied() {
    let store = AdaAndBob::new();
    let folder = &store.folder;
    folder
        .run(&["token", "create", "--scope", "read", "--name", "old"])
        .ok();
    let backup = Folder::new();
    copy(folder, &backup, "data");
    folder.run(&["maintain"]).ok();
    let settled_backup = Folder::new();
    copy(folder, &settled_backup, "data");

    // The backups learn of these three changes only from the newer ledger.
    folder
        .run(&["erase", "--yes", "--person", "ada@example.com"])
        .ok();
    folder.run(&["pin", "--hold", &run_id(4)]).ok();
    folder.run(&["token", "revoke", "old"]).ok();
    copy(folder, &backup, "data/ledger");
    copy(folder, &settled_backup, "data/ledger");

    settled_backup
        .run(&["maintain", "--dry-run"])
        .prints(0, "Would erase 3 runs");
    backup.run(&["maintain"]).prints(0, "as the ledger says");
    store.assert_ada_is_gone_from(&backup);
    backup.run(&["pin"]).prints(0, "legal hold");
    let tokens = backup.run(&["token", "list", "--json"]).json();
    assert!(tokens[0]["revoked_at"].is_string());
}

#[test]
fn a_secret_that_a_reader_keeps_on_disk_is_reported_and_goes_later() {
    let folder = AdaAndBob::new().folder;
    // SQLite must keep a deleted row on disk for as long as a transaction can still see it.
    let reader = folder.open_catalog();
    reader.execute_batch("BEGIN").unwrap();
    let select = "SELECT secret FROM cold WHERE lower(hex(run_id)) = ?";
    let secret: Vec<u8> = reader
        .query_row(select, [run_id(4)], |row| row.get(0))
        .unwrap();
    folder
        .run(&["erase", "--yes", &run_id(4)])
        .fails(3, "a long read");

    reader.execute_batch("COMMIT").unwrap();
    folder.run(&["maintain"]).ok();
    assert!(!is_on_disk(&folder, &secret));
}
