//! A backup has everything that was acknowledged before it began.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use untaken_testkit::spans::run_id;

use super::api::try_post;
use super::oracle::{Oracle, SAMPLING};
use crate::harness::{Address, Folder, Output};

struct Backup {
    folder: Folder,
    acknowledged_before: BTreeSet<u64>,
    output: Output,
}

#[test]
fn a_backup_taken_under_load_has_all_that_was_acknowledged_before_it() {
    let folder = Folder::with_config(SAMPLING);
    let oracle = Oracle::default();
    let server = folder.serve();

    let is_done = AtomicBool::new(false);
    let backups = std::thread::scope(|scope| {
        scope.spawn(|| send_payments(&oracle, &server.address, &is_done));
        scope.spawn(|| maintain_repeatedly(&server.address, &is_done));
        let backups: Vec<_> = (0..3).map(|_| take_backup(&folder, &oracle)).collect();
        is_done.store(true, Ordering::Relaxed);
        backups
    });

    let used_place = backups[0].folder.path_argument("data");
    folder
        .run(&["backup", &used_place])
        .fails(2, "is not empty");
    for backup in backups {
        check_backup(backup, &oracle);
    }
}

fn send_payments(oracle: &Oracle, address: &Address, is_done: &AtomicBool) {
    for run in (1..400).step_by(2) {
        if is_done.load(Ordering::Relaxed) || !oracle.send(address, run) {
            return;
        }
    }
}

fn maintain_repeatedly(address: &Address, is_done: &AtomicBool) {
    for _ in 0..400 {
        if is_done.load(Ordering::Relaxed) || !try_post(address, "/api/v1/maintain", "") {
            return;
        }
    }
}

fn take_backup(source: &Folder, oracle: &Oracle) -> Backup {
    let folder = Folder::new();
    let acknowledged_before = oracle.acknowledged_runs();
    let output = source.run(&["backup", &folder.path_argument("data")]);
    Backup {
        folder,
        acknowledged_before,
        output,
    }
}

fn check_backup(backup: Backup, oracle: &Oracle) {
    let folder = backup.folder;
    backup.output.prints(0, "It holds the key");
    folder.run(&["repair", "--dry-run"]).ok();
    let whole_runs = folder.rows("SELECT run_id FROM spans GROUP BY run_id HAVING count(*) = 3");
    for run in backup.acknowledged_before {
        assert!(whole_runs.contains(&run_id(run)), "run {run} is missing");
    }

    // Once it has been sent everything again, it must be as good as the original.
    let server = folder.serve();
    for run in oracle.acknowledged_runs() {
        assert!(oracle.send(&server.address, run));
    }
    oracle.check(&folder, &server);
}

#[test]
fn a_backup_needs_a_folder_of_its_own() {
    let folder = Folder::with_example();

    let file = folder.write("file", "");
    folder.run(&["backup", &file]).fails(2, "give a new folder");
    let inside = folder.path_argument("data/hot/copy");
    folder
        .run(&["backup", &inside])
        .fails(2, "inside the data folder");
}

#[test]
fn a_backup_needs_the_key_and_does_not_copy_one_that_is_kept_elsewhere() {
    let folder = Folder::with_example();
    let key = folder.path_argument("key");
    std::fs::rename(folder.path("data/key"), &key).unwrap();

    let copy = folder.path_argument("copy");
    folder.run(&["backup", &copy]).fails(2, "--key-file");
    folder
        .run(&["backup", &copy, "--key-file", &key])
        .prints(0, "which was not copied");
}
