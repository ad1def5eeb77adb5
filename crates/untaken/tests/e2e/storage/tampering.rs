//! `verify` finds any change to the evidence in the data folder of an embedded store.

use crate::harness::{Folder, REFUND, copy, files_under};

const LEDGER_FOLDER: &str = "data/ledger/default";

fn copy_of(original: &Folder) -> Folder {
    let folder = Folder::new();
    copy(original, &folder, "data");
    folder
}

/// Edits the lines of a copy of the ledger, each with its line ending, and expects the fault.
#[track_caller]
fn check_edit(original: &Folder, fault: &str, edit: impl FnOnce(&mut Vec<String>)) {
    let folder = copy_of(original);
    let name = format!("{LEDGER_FOLDER}/entries.jsonl");
    let entries = std::fs::read_to_string(folder.path(&name)).unwrap();
    let mut lines: Vec<String> = entries.lines().map(|line| format!("{line}\n")).collect();
    edit(&mut lines);
    folder.write(&name, lines.concat());

    folder
        .run(&["verify"])
        .prints(1, &format!("entries.jsonl: {fault}"));
}

#[test]
fn any_change_to_an_entry_is_named_by_its_line() {
    let original = Folder::with_example();
    original
        .run(&["verify"])
        .prints(0, "Verified 5 ledger entries");

    check_edit(
        &original,
        "line 3 is not the entry that was written there",
        |lines| {
            lines[2] = lines[2].replace("refunds-v7", "refunds-v8");
        },
    );
    check_edit(&original, "line 2 was written as line 3", |lines| {
        lines.remove(1);
    });
    check_edit(&original, "line 3 was written as line 4", |lines| {
        lines.swap(2, 3);
    });
    check_edit(
        &original,
        "it is cut short: line 5 of 5 is missing",
        |lines| {
            lines.pop();
        },
    );
    check_edit(&original, "line 5 is not the entry", |lines| {
        // This removes only the last line ending.
        lines[4].pop();
    });
    check_edit(&original, "line 6 is past the signed checkpoint", |lines| {
        lines.push("{}\n".into());
    });
}

#[test]
fn a_changed_or_missing_cold_file_hash_file_or_checkpoint_is_reported() {
    let original = Folder::with_example();
    let mut files = files_under(&original.path("data/cold"));
    files.push(original.path(LEDGER_FOLDER).join("hashes"));
    files.push(original.path(LEDGER_FOLDER).join("checkpoint"));

    for file in files {
        let folder = copy_of(&original);
        let name = file
            .strip_prefix(original.path(""))
            .unwrap()
            .to_str()
            .unwrap();
        let mut bytes = std::fs::read(&file).unwrap();
        bytes[70] ^= 1;
        folder.write(name, bytes);
        folder.run(&["verify"]).prints(1, name);

        std::fs::remove_file(folder.path(name)).unwrap();
        folder.run(&["verify"]).prints(1, "The record has changed");
    }
}

#[test]
fn an_erasure_that_the_ledger_does_not_record_is_reported() {
    let folder = Folder::with_example();
    folder
        .open_catalog()
        .execute("UPDATE cold SET secret = NULL", [])
        .unwrap();
    folder
        .run(&["verify"])
        .prints(1, "the ledger notes no erasure");
}

#[test]
fn a_cold_record_that_is_missing_from_the_catalog_is_reported() {
    let folder = Folder::with_example();
    folder
        .open_catalog()
        .execute("DELETE FROM cold", [])
        .unwrap();
    folder.run(&["verify"]).prints(1, "lists 0 of its records");
}

#[test]
fn a_deleted_ledger_is_reported() {
    let folder = Folder::with_example();
    std::fs::remove_dir_all(folder.path("data/ledger")).unwrap();
    folder
        .run(&["verify"])
        .prints(1, "do not begin with the 5 that the store wrote");
}

/// Adds a sixth entry to the example's ledger, has `maintain` copy the checkpoint out of the data
/// folder, and returns the path of the copy.
fn pin_and_copy_checkpoint(folder: &Folder) -> String {
    folder.run(&["pin", REFUND]).ok();
    let report = folder.maintain("[ledger]\ncheckpoints = '../safe'");
    assert_eq!(report["tended"]["checkpoint_copied"], true);
    folder.path_argument("safe")
}

#[test]
fn checkpoints_from_elsewhere_show_that_the_ledger_has_only_grown() {
    let folder = Folder::with_example();
    let copied = pin_and_copy_checkpoint(&folder);
    let saved = folder.path_argument("saved.txt");
    folder.run(&["verify", "--save-checkpoint", &saved]).ok();
    // An editor on Windows may add a byte order mark and change the line endings.
    let with_crlf = std::fs::read_to_string(&saved)
        .unwrap()
        .replace('\n', "\r\n");
    folder.write("saved.txt", format!("\u{feff}{with_crlf}\r\n"));

    folder.run(&["pin", REFUND, "--remove"]).ok();
    folder
        .run(&["verify", "--checkpoint", &copied, "--checkpoint", &saved])
        .prints(0, "only grown since 2 checkpoints");
}

#[test]
fn a_checkpoint_from_elsewhere_shows_a_history_that_was_rolled_back_or_rewritten() {
    let folder = Folder::with_example();
    let backup = copy_of(&folder);
    let checkpoint = pin_and_copy_checkpoint(&folder);

    backup.run(&["verify"]).ok();
    backup
        .run(&["verify", "--checkpoint", &checkpoint])
        .prints(1, "line 6 is missing");

    backup.run(&["pin", REFUND, "--hold"]).ok();
    backup
        .run(&["verify", "--checkpoint", &checkpoint])
        .prints(1, "its first 6 entries are not those");
}

#[test]
fn a_checkpoint_of_another_installation_is_reported() {
    let other = Folder::with_example();
    let checkpoint = pin_and_copy_checkpoint(&other);
    Folder::with_example()
        .run(&["verify", "--checkpoint", &checkpoint])
        .prints(1, "not a checkpoint that this ledger's key signed");
}
