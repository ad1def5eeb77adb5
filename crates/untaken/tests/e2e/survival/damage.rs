//! A damaged file is named, the rest of the store goes on, and a backup or a repair ends it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::oracle::{Oracle, SAMPLING, post};
use crate::harness::{EXAMPLE, Folder, files_under};
use crate::spans::*;

const REFUND: &str = "38b4e652";

fn store() -> Folder {
    let folder = Folder::new();
    folder.run(&["import", EXAMPLE]).ok();
    folder
}

fn file(folder: &Folder, under: &str, ending: &str) -> PathBuf {
    files_under(&folder.path(under))
        .into_iter()
        .find(|it| it.to_str().unwrap().ends_with(ending))
        .unwrap()
}

fn flip(file: &PathBuf) {
    let mut bytes = std::fs::read(file).unwrap();
    bytes[40] ^= 1;
    std::fs::write(file, bytes).unwrap();
}

/// The counts that are not zero.
#[track_caller]
fn repair(folder: &Folder, damaged: &[&PathBuf]) -> Value {
    let before = files_under(&folder.path("data"));
    let mut planned = folder.run(&["repair", "--dry-run", "--json"]).report(1);
    assert_eq!(
        (&planned["damaged"], files_under(&folder.path("data"))),
        (&json!(damaged), before)
    );
    assert_eq!(folder.run(&["repair", "--json"]).json(), planned);
    folder
        .run(&["repair", "--dry-run"])
        .prints(0, "No file is damaged");
    folder.run(&["maintain"]).ok();
    planned
        .as_object_mut()
        .unwrap()
        .retain(|_, it| it.as_u64() > Some(0));
    planned
}

#[test]
fn any_table_is_made_again_from_the_payloads() {
    let folder = store();
    let whole = folder.dump();
    let damages: [fn(&PathBuf); 3] = [
        flip,
        |it| std::fs::write(it, "PAR1").unwrap(),
        |it| std::fs::remove_file(it).unwrap(),
    ];
    for (at, damage) in
        (0..files_under(&folder.path("data/hot")).len()).zip(damages.into_iter().cycle())
    {
        let table = files_under(&folder.path("data/hot")).remove(at);
        damage(&table);
        folder
            .run(&["show", REFUND])
            .fails(3, table.to_str().unwrap());
        assert_eq!(repair(&folder, &[&table]), json!({ "rebuilt": 1 }));
    }
    assert_eq!(folder.dump(), whole);
    folder.run(&["verify"]).ok();
}

#[test]
fn a_running_server_notices_and_serves_the_rest() {
    let folder = store();
    let (server, actions) = (folder.serve(), file(&folder, "data/hot", "actions.parquet"));
    let rows = folder.rows("SELECT * FROM actions");
    flip(&actions);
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
        rows
    );
}

#[test]
fn what_cannot_be_saved_is_given_up_and_said() {
    let folder = store();
    let (actions, payloads) = (
        file(&folder, "data/hot", "actions.parquet"),
        file(&folder, "data/payloads", ""),
    );
    let decisions = folder.rows("SELECT * FROM decisions");
    [&actions, &payloads].into_iter().for_each(flip);
    assert_eq!(
        repair(&folder, &[&actions, &payloads]),
        json!({ "lost_payloads": 1, "lost_rows": 1 })
    );
    assert_eq!(folder.rows("SELECT * FROM decisions"), decisions);
    folder
        .run(&["show", REFUND])
        .prints(0, "lost with a damaged file");
    folder
        .serve()
        .get(&format!("/runs/{REFUND}"))
        .says(200, "lost with a damaged file");
    folder
        .run(&[
            "gate",
            &folder.write("rules.toml", "[[rule]]\nnever = '*refund*'"),
        ])
        .prints(3, "damaged");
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
    let batch = file(&folder, "data/batches", "");
    flip(&batch);
    folder
        .run(&["import", EXAMPLE])
        .fails(3, batch.to_str().unwrap());
    folder.run(&["show", REFUND]).ok();
    assert_eq!(repair(&folder, &[&batch]), json!({ "lost_spans": 1 }));
    folder.run(&["maintain"]).prints(0, "+ 0 pending + 1 lost.");
}

#[test]
fn a_cold_record_is_written_again_while_its_run_is_hot_and_verify_never_forgets() {
    let folder = store();
    let records = folder.rows("SELECT * FROM cold_actions");
    for (config, outcome, left) in [
        ("", "cold_again", &records[..]),
        ("[retention]\nhot = '0s'", "lost_cold", &[]),
    ] {
        folder.maintain(config);
        let actions = file(&folder, "data/cold", "actions.parquet");
        flip(&actions);
        assert_eq!(repair(&folder, &[&actions]), json!({ outcome: 1 }));
        assert_eq!(folder.rows("SELECT * FROM cold_actions"), left);
        folder.run(&["verify"]).prints(1, actions.to_str().unwrap());
    }
}

#[test]
fn a_backup_taken_under_load_has_all_that_was_acknowledged_before_it() {
    let (folder, oracle, is_done) = (
        Folder::with_config(SAMPLING),
        Oracle::default(),
        AtomicBool::new(false),
    );
    let (server, backups) = (folder.serve(), [(); 3].map(|()| Folder::new()));
    let goes_on = || !is_done.load(Ordering::Relaxed);
    let acknowledged = std::thread::scope(|scope| {
        scope.spawn(|| {
            (1..400)
                .step_by(2)
                .take_while(|_| goes_on())
                .all(|run| oracle.send(&server.address, run))
        });
        scope.spawn(|| {
            (0..400)
                .take_while(|_| goes_on())
                .all(|_| post(&server.address, "/api/v1/maintain", ""))
        });
        let taken = backups.each_ref().map(|backup| {
            let before = oracle.acknowledged();
            (
                before,
                folder.run(&["backup", backup.path("data").to_str().unwrap()]),
            )
        });
        is_done.store(true, Ordering::Relaxed);
        taken
    });
    for (backup, (before, taken)) in backups.iter().zip(acknowledged) {
        taken.prints(0, "It holds the key");
        backup.run(&["repair", "--dry-run"]).ok();
        let whole = backup.rows("SELECT run_id FROM spans GROUP BY run_id HAVING count(*) = 3");
        assert!(before.into_iter().all(|run| whole.contains(&run_id(run))));
        let restored = backup.serve();
        assert!(
            oracle
                .acknowledged()
                .into_iter()
                .all(|run| oracle.send(&restored.address, run))
        );
        oracle.check(backup, &restored, false);
    }
    folder
        .run(&["backup", backups[0].path("data").to_str().unwrap()])
        .fails(2, "is not empty");
}

#[test]
fn a_damaged_ledger_is_never_fewer_rows_and_no_backup_hides_damage() {
    let cut = |file: &PathBuf| std::fs::write(file, &std::fs::read(file).unwrap()[..40]).unwrap();
    let remove = |file: &PathBuf| std::fs::remove_file(file).unwrap();
    let cases: [(_, _, fn(&PathBuf), _); 5] = [
        ("ledger", "entries.jsonl", cut, "ledger"),
        ("ledger", "checkpoint", remove, "ledger"),
        ("ledger", "public-key", flip, "ledger"),
        ("hot", "actions.parquet", remove, "actions"),
        ("cold", "actions.parquet", cut, "cold_actions"),
    ];
    for (tier, ending, damage, table) in cases {
        let folder = store();
        damage(&file(&folder, &format!("data/{tier}"), ending));
        folder
            .run(&["sql", &format!("SELECT count(*) FROM {table}")])
            .fails(3, &format!("data/{tier}"));
        folder
            .run(&["repair", "--dry-run"])
            .prints(1, &format!("data/{tier}"));
        folder
            .run(&["backup", folder.path("copy").to_str().unwrap()])
            .prints(1, &format!("copy/{tier}"));
    }
}

#[test]
fn a_backup_needs_a_place_of_its_own_and_the_key() {
    let folder = store();
    let backup = |to: &str| folder.run(&["backup", folder.path(to).to_str().unwrap()]);
    folder.write("file", "");
    backup("file").fails(2, "give a new folder");
    backup("data/hot/copy").fails(2, "inside the data folder");
    std::fs::rename(folder.path("data/key"), folder.path("key")).unwrap();
    backup("copy").fails(2, "--key-file");
    let [copy, key] = ["copy", "key"].map(|it| folder.path(it).display().to_string());
    folder
        .run(&["backup", &copy, "--key-file", &key])
        .prints(0, "which was not copied");
}
