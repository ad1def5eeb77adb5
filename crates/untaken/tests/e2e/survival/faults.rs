//! Storage that fails, under the real server. `faults.c` is how.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::oracle::{Oracle, SAMPLING, post};
use crate::harness::{Address, Folder, Output, Server, repository};
use crate::spans::{Span, agent, request};

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let library =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("faults-{}.so", std::process::id()));
    let source = repository("crates/untaken/tests/e2e/survival/faults.c");
    Output::of(
        Command::new("cc")
            .args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o"])
            .args([&library, &source]),
    )
    .ok();
    library
});

/// `None` if the fault stopped it from starting.
fn serve(folder: &Folder, kind: &str, at: usize) -> Option<Server> {
    std::fs::create_dir_all(folder.path("notes")).unwrap();
    let mut command = folder.command(&[
        "serve",
        "--grpc-listen",
        "127.0.0.1:0",
        "--listen",
        "127.0.0.1:0",
    ]);
    command
        .env("LD_PRELOAD", &*LIBRARY)
        .env("FAULT_KIND", kind)
        .env("FAULT_AT", at.to_string());
    command
        .env("FAULT_FOLDER", folder.path("data"))
        .env("FAULT_NOTES", folder.path("notes"));
    folder
        .start(command)
        .map_err(|code| {
            assert!(
                matches!(code, Some(2 | 3 | 99)),
                "{code:?}: {}",
                folder.log()
            )
        })
        .ok()
}

/// From a new folder through ingest, settling, sampling, the cold tier, the ledger, expiry and erasure.
fn work(oracle: &Oracle, address: &Address) {
    for runs in [1..=4, 5..=6] {
        runs.for_each(|run| _ = oracle.send(address, run));
        post(address, "/api/v1/maintain", "");
    }
    oracle.erase_one(address);
    oracle.send(address, 7);
}

fn operations(folder: &Folder) -> Vec<String> {
    std::fs::read_to_string(folder.path("notes/operations"))
        .unwrap()
        .lines()
        .map(String::from)
        .collect()
}

/// Writes what was synced of a file or a folder.
fn restore(notes: &Path, inode: &str, is_folder: bool, to: &Path) {
    let synced = std::fs::read(notes.join(inode)).unwrap_or_default();
    if !is_folder {
        return std::fs::write(to, synced).unwrap();
    }
    std::fs::create_dir(to).unwrap();
    for line in String::from_utf8(synced).unwrap().lines() {
        let parts = Vec::from_iter(line.splitn(3, ' '));
        restore(notes, parts[0], parts[1] == "1", &to.join(parts[2]));
    }
}

/// Returns how many operations there were.
fn check(kind: &str, at: usize) -> usize {
    let (folder, oracle) = (
        Folder::with_config(&format!("{SAMPLING}[retention]\npayloads = '0s'")),
        Oracle::default(),
    );
    let server = serve(&folder, kind, at).inspect(|server| work(&oracle, &server.address));
    let done = operations(&folder);
    println!("{kind} at {at}: {:?}", done.get(at - 1));
    // A passing fault needs no restart.
    let server = server.filter(|_| kind == "once" && done.len() >= at);
    if kind == "power" {
        let root = folder.path("data").metadata().unwrap().ino().to_string();
        std::fs::rename(folder.path("data"), folder.path("lost")).unwrap();
        restore(&folder.path("notes"), &root, true, &folder.path("data"));
    }
    oracle.check(&folder, &server.unwrap_or_else(|| folder.serve()), false);
    assert!(!folder.log().contains("internal error"), "{}", folder.log());
    done.len()
}

fn check_each(kind: &str) {
    let all = check(kind, 1 << 30);
    assert!(all > 300, "only {all} operations were seen");
    (1..=all)
        .step_by(super::setting("UNTAKEN_FAULT_STEP", 127) as usize)
        .for_each(|at| _ = check(kind, at));
}

#[test]
fn each_storage_operation_can_fail_once() {
    check_each("once");
}

#[test]
fn each_storage_operation_can_fail_for_good() {
    check_each("lasting");
}

#[test]
fn power_can_be_lost_at_each_storage_operation() {
    check_each("power");
}

#[test]
fn a_full_disk_is_a_503_until_there_is_room() {
    let (folder, oracle) = (Folder::with_config(SAMPLING), Oracle::default());
    let server = serve(&folder, "full", 0).unwrap();
    assert!(oracle.send(&server.address, 9));
    let flag = folder.write("notes/full", "");
    assert!(!oracle.send(&server.address, 11));
    work(&oracle, &server.address);
    server.get("/runs").says(200, "get_bill");
    std::fs::remove_file(flag).unwrap();
    oracle.check(&folder, &server, false);
}

#[test]
fn requests_that_arrive_together_share_their_syncs() {
    let (folder, oracle) = (Folder::with_config(SAMPLING), Oracle::default());
    let server = serve(&folder, "slow", 100).unwrap();
    oracle.send(&server.address, 100);
    std::thread::scope(|scope| {
        let (oracle, address) = (&oracle, &server.address);
        (1..=64).for_each(|run| _ = scope.spawn(move || oracle.send(address, run)));
    });
    let batches = BTreeSet::from_iter(
        operations(&folder)
            .into_iter()
            .filter(|it| it.starts_with("/batches/")),
    );
    assert!((2..32).contains(&batches.len()), "{batches:?}");
    oracle.check(&folder, &server, false);
}

#[test]
fn a_flood_on_a_slow_disk_is_told_to_come_back_and_costs_bounded_memory() {
    let (folder, oracle) = (
        Folder::with_config(&format!("{SAMPLING}[limits]\nbody_mib = 2")),
        Oracle::default(),
    );
    let server = serve(&folder, "slow", 300).unwrap();
    let (is_taken, before) = (oracle.send(&server.address, 1), server.peak_mib());
    // Repeats of that run, so that the oracle's counts hold.
    let body = request(&[agent().in_run(1)]) + &" ".repeat(1 << 20);
    let taken = std::thread::scope(|scope| {
        let senders = Vec::from_iter(
            (0..300).map(|_| scope.spawn(|| post(&server.address, "/v1/traces", &body))),
        );
        senders
            .into_iter()
            .map(|it| it.join().unwrap())
            .filter(|&it| it)
            .count()
    });
    assert!(is_taken && (16..300).contains(&taken), "{taken} were taken");
    assert!(
        server.peak_mib() - before < 150,
        "from {before} to {} MiB",
        server.peak_mib()
    );
    crate::durability::eventually(|| oracle.send(&server.address, 3));
    oracle.check(&folder, &server, false);
}
