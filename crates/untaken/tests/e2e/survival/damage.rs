//! A damaged file is named, the rest of the store goes on working, and a repair ends the fault.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use untaken_testkit::spans::{calls, run_id, tool};

use crate::harness::{EXAMPLE, Folder, NO_HOT, REFUND, files_under};

type Damage = fn(&Path);

fn flip_bit(file: &Path) {
    let mut bytes = std::fs::read(file).unwrap();
    bytes[40] ^= 1;
    std::fs::write(file, bytes).unwrap();
}

fn truncate(file: &Path) {
    let bytes = std::fs::read(file).unwrap();
    std::fs::write(file, &bytes[..40]).unwrap();
}

fn leave_only_parquet_magic(file: &Path) {
    std::fs::write(file, "PAR1").unwrap();
}

fn remove(file: &Path) {
    std::fs::remove_file(file).unwrap();
}

/// The first file under a subfolder of the data folder whose name has this ending.
fn find_file(folder: &Folder, subfolder: &str, ending: &str) -> PathBuf {
    files_under(&folder.path("data").join(subfolder))
        .into_iter()
        .find(|file| file.to_str().unwrap().ends_with(ending))
        .unwrap()
}

/// Repairs the store, after asserting that a dry run names these files, changes nothing and gives
/// the same report. Returns the report's counts that are not zero.
#[track_caller]
fn repair(folder: &Folder, damaged: &[&PathBuf]) -> Value {
    let files_before = files_under(&folder.path("data"));
    let mut report = folder.run(&["repair", "--dry-run", "--json"]).report(1);
    assert_eq!(report["damaged"], json!(damaged));
    assert_eq!(files_under(&folder.path("data")), files_before);

    assert_eq!(folder.run(&["repair", "--json"]).json(), report);
    folder
        .run(&["repair", "--dry-run"])
        .prints(0, "No file is damaged");
    folder.run(&["maintain"]).ok();

    let fields = report.as_object_mut().unwrap();
    fields.retain(|_, value| value.as_u64().is_some_and(|count| count > 0));
    report
}

#[test]
fn any_table_is_rebuilt_from_the_payloads() {
    let folder = Folder::with_example();
    let rows_before = folder.dump();
    let damages: [Damage; 3] = [flip_bit, leave_only_parquet_magic, remove];

    let table_count = files_under(&folder.path("data/hot")).len();
    for index in 0..table_count {
        // Each repair writes a new segment, so the files are listed again.
        let table = files_under(&folder.path("data/hot")).remove(index);
        damages[index % damages.len()](&table);
        folder
            .run(&["show", REFUND])
            .fails(3, table.to_str().unwrap());
        assert_eq!(repair(&folder, &[&table]), json!({ "rebuilt": 1 }));
    }

    assert_eq!(folder.dump(), rows_before);
    folder.run(&["verify"]).ok();
}

#[test]
fn a_running_server_notices_damage_and_serves_the_rest() {
    let folder = Folder::with_example();
    let server = folder.serve();
    let actions_file = find_file(&folder, "hot", "actions.parquet");
    let actions_before = folder.rows("SELECT * FROM actions");

    flip_bit(&actions_file);
    folder
        .run(&["sql", "SELECT * FROM actions"])
        .fails(3, "untaken repair");

    server.send(&calls(1, &["pay"]));
    folder.run(&["maintain"]).ok();
    folder.run(&["show", &run_id(1)]).prints(0, "pay");
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["2"]);

    folder
        .run(&["repair"])
        .prints(0, "Made the rows of 1 run again");
    assert_eq!(
        folder.rows("SELECT * FROM actions WHERE name <> 'pay'"),
        actions_before
    );
}

#[test]
fn rows_that_cannot_be_rebuilt_are_reported_as_lost() {
    let folder = Folder::with_example();
    let actions = find_file(&folder, "hot", "actions.parquet");
    let payloads = find_file(&folder, "payloads", "");
    let decisions_before = folder.rows("SELECT * FROM decisions");

    flip_bit(&actions);
    flip_bit(&payloads);
    let counts = repair(&folder, &[&actions, &payloads]);

    assert_eq!(counts, json!({ "lost_payloads": 1, "lost_rows": 1 }));
    assert_eq!(folder.rows("SELECT * FROM decisions"), decisions_before);
    folder
        .run(&["show", REFUND])
        .prints(0, "lost with a damaged file");
    folder
        .serve()
        .get(&format!("/runs/{REFUND}"))
        .says(200, "lost with a damaged file");
    let rules = folder.write("rules.toml", "[[rule]]\nnever = '*refund*'");
    folder.run(&["gate", &rules]).prints(3, "damaged");
    assert_eq!(
        folder.rows("SELECT count(*) FROM ledger WHERE kind = 'lost'"),
        ["2"]
    );
}

#[test]
fn a_damaged_batch_keeps_no_other_run_out_and_is_counted_as_lost() {
    let folder = Folder::new();
    folder
        .serve()
        .send(&[tool(2, "pay", json!({}), json!("ok"))]);
    let batch = find_file(&folder, "batches", "");
    flip_bit(&batch);

    folder
        .run(&["import", EXAMPLE])
        .fails(3, batch.to_str().unwrap());
    folder.run(&["show", REFUND]).ok();

    assert_eq!(repair(&folder, &[&batch]), json!({ "lost_spans": 1 }));
    folder.run(&["maintain"]).prints(0, "+ 0 pending + 1 lost.");
}

#[test]
fn a_cold_record_is_written_again_while_its_run_is_hot_and_verify_never_forgets() {
    let folder = Folder::with_example();
    let records = folder.rows("SELECT * FROM cold_actions");

    for (config, count_name, records_left) in
        [("", "cold_again", &records[..]), (NO_HOT, "lost_cold", &[])]
    {
        folder.maintain(config);
        let actions = find_file(&folder, "cold", "actions.parquet");
        flip_bit(&actions);

        assert_eq!(repair(&folder, &[&actions]), json!({ count_name: 1 }));
        assert_eq!(folder.rows("SELECT * FROM cold_actions"), records_left);
        folder.run(&["verify"]).prints(1, actions.to_str().unwrap());
    }
}

#[test]
fn damage_is_an_error_and_never_fewer_rows_and_no_backup_hides_it() {
    check_damage_is_reported("ledger", "entries.jsonl", truncate, "ledger");
    check_damage_is_reported("ledger", "checkpoint", remove, "ledger");
    check_damage_is_reported("ledger", "public-key", flip_bit, "ledger");
    check_damage_is_reported("hot", "actions.parquet", remove, "actions");
    check_damage_is_reported("cold", "actions.parquet", truncate, "cold_actions");
}

#[track_caller]
fn check_damage_is_reported(subfolder: &str, file_name: &str, damage: Damage, table: &str) {
    let folder = Folder::with_example();
    damage(&find_file(&folder, subfolder, file_name));

    let count_rows = format!("SELECT count(*) FROM {table}");
    folder
        .run(&["sql", &count_rows])
        .fails(3, &format!("data/{subfolder}"));
    folder
        .run(&["repair", "--dry-run"])
        .prints(1, &format!("data/{subfolder}"));
    folder
        .run(&["backup", &folder.path_argument("copy")])
        .prints(1, &format!("copy/{subfolder}"));
}
