//! Storage that fails under the real server. `faults.c` injects the faults.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::thread;

use untaken_testkit::spans::{Span, agent, request};

use super::api::try_post;
use super::number_from_environment;
use super::oracle::{Oracle, SAMPLING};
use crate::harness::{Address, Folder, Output, Server, eventually, repository};

/// The exit code of a server that `faults.c` has cut the power to.
const POWER_LOSS_EXIT_CODE: i32 = 99;

/// The number of an operation that no test reaches.
const NEVER: usize = 1 << 30;

static FAULT_LIBRARY: LazyLock<PathBuf> = LazyLock::new(compile_fault_library);

/// Storage operations are numbered from 1.
#[derive(Clone, Copy, Debug)]
enum Fault {
    FailsOnceAt(usize),
    FailsFrom(usize),
    PowerLossAt(usize),
    /// Writes fail for as long as the file `notes/full` exists.
    DiskFull,
    SlowSync {
        milliseconds: usize,
    },
}

#[test]
fn each_storage_operation_can_fail_once() {
    check_at_each_operation(Fault::FailsOnceAt);
}

#[test]
fn each_storage_operation_can_fail_for_good() {
    check_at_each_operation(Fault::FailsFrom);
}

#[test]
fn power_can_be_lost_at_each_storage_operation() {
    check_at_each_operation(Fault::PowerLossAt);
}

#[test]
fn a_full_disk_is_a_503_until_there_is_room() {
    let folder = Folder::with_config(SAMPLING);
    let oracle = Oracle::default();
    let server = serve_with_fault(&folder, Fault::DiskFull).unwrap();
    assert!(oracle.send(&server.address, 9));

    let disk_is_full = folder.write("notes/full", "");
    assert!(!oracle.send(&server.address, 11));
    run_workload(&oracle, &server.address);
    server.get("/runs").says(200, "get_bill");

    std::fs::remove_file(disk_is_full).unwrap();
    oracle.check(&folder, &server);
}

#[test]
fn requests_that_arrive_together_share_their_syncs() {
    let folder = Folder::with_config(SAMPLING);
    let oracle = &Oracle::default();
    let server = serve_with_fault(&folder, Fault::SlowSync { milliseconds: 100 }).unwrap();
    let address = &server.address;
    oracle.send(address, 100);

    thread::scope(|scope| {
        for run in 1..=64 {
            scope.spawn(move || oracle.send(address, run));
        }
    });

    let batches: BTreeSet<String> = operated_paths(&folder)
        .into_iter()
        .filter(|path| path.starts_with("/batches/"))
        .collect();
    assert!((2..32).contains(&batches.len()), "{batches:?}");
    oracle.check(&folder, &server);
}

#[test]
fn a_flood_on_a_slow_disk_is_told_to_come_back_and_costs_bounded_memory() {
    let folder = Folder::with_config(&format!("{SAMPLING}[limits]\nbody_mib = 2"));
    let oracle = Oracle::default();
    let server = serve_with_fault(&folder, Fault::SlowSync { milliseconds: 300 }).unwrap();
    assert!(oracle.send(&server.address, 1));
    let peak_before = server.peak_mib();

    // The flood repeats a span of that run, so that the oracle's counts still hold.
    let body = request(&[agent().in_run(1)]) + &" ".repeat(1 << 20);
    let accepted = post_concurrently(&server.address, &body, 300);

    assert!((16..300).contains(&accepted), "{accepted} were accepted");
    let peak = server.peak_mib();
    assert!(peak - peak_before < 150, "from {peak_before} to {peak} MiB");
    eventually(|| oracle.send(&server.address, 3));
    oracle.check(&folder, &server);
}

/// Returns how many of the requests were acknowledged.
fn post_concurrently(address: &Address, body: &str, count: usize) -> usize {
    thread::scope(|scope| {
        let mut senders = Vec::new();
        for _ in 0..count {
            senders.push(scope.spawn(|| try_post(address, "/v1/traces", body)));
        }
        senders
            .into_iter()
            .map(|sender| usize::from(sender.join().unwrap()))
            .sum()
    })
}

fn check_at_each_operation(fault_at: fn(usize) -> Fault) {
    let operation_count = check_recovery(fault_at, NEVER);
    assert!(
        operation_count > 300,
        "only {operation_count} operations were seen"
    );

    let step = number_from_environment("UNTAKEN_FAULT_STEP", 127) as usize;
    for operation in (1..=operation_count).step_by(step) {
        check_recovery(fault_at, operation);
    }
}

/// Runs the workload with a fault at one operation, and checks the store afterwards. Returns how
/// many operations there were.
fn check_recovery(fault_at: fn(usize) -> Fault, operation: usize) -> usize {
    let fault = fault_at(operation);
    let folder = Folder::with_config(&format!("{SAMPLING}[retention]\npayloads = '0s'"));
    let oracle = Oracle::default();

    let mut server = serve_with_fault(&folder, fault);
    if let Some(server) = &server {
        run_workload(&oracle, &server.address);
    }
    let paths = operated_paths(&folder);
    println!("{fault:?}: {:?}", paths.get(operation - 1));

    // A fault that has passed must need no restart. In every other case the server is killed.
    let has_passed = matches!(fault, Fault::FailsOnceAt(_)) && paths.len() >= operation;
    if !has_passed {
        server = None;
    }
    if let Fault::PowerLossAt(_) = fault {
        discard_unsynced_data(&folder);
    }

    let server = server.unwrap_or_else(|| folder.serve());
    oracle.check(&folder, &server);
    drop(server);
    assert!(!folder.log().contains("internal error"), "{}", folder.log());
    paths.len()
}

/// Takes a new store through ingest, settling, sampling, the cold tier, the ledger, expiry and
/// erasure. Any of the requests may fail.
fn run_workload(oracle: &Oracle, address: &Address) {
    let send_and_maintain = |runs: RangeInclusive<u64>| {
        for run in runs {
            oracle.send(address, run);
        }
        try_post(address, "/api/v1/maintain", "");
    };
    send_and_maintain(1..=4);
    send_and_maintain(5..=6);
    oracle.erase_one(address);
    oracle.send(address, 7);
}

/// Returns `None` if the fault stopped the server from starting.
fn serve_with_fault(folder: &Folder, fault: Fault) -> Option<Server> {
    let (kind, number) = match fault {
        Fault::FailsOnceAt(operation) => ("once", operation),
        Fault::FailsFrom(operation) => ("lasting", operation),
        Fault::PowerLossAt(operation) => ("power", operation),
        Fault::DiskFull => ("full", 0),
        Fault::SlowSync { milliseconds } => ("slow", milliseconds),
    };
    std::fs::create_dir_all(folder.path("notes")).unwrap();
    let mut command = folder.command(&[
        "serve",
        "--grpc-listen",
        "127.0.0.1:0",
        "--listen",
        "127.0.0.1:0",
    ]);
    command
        .env("LD_PRELOAD", &*FAULT_LIBRARY)
        .env("FAULT_KIND", kind)
        .env("FAULT_AT", number.to_string())
        .env("FAULT_FOLDER", folder.path("data"))
        .env("FAULT_NOTES", folder.path("notes"));

    match folder.start(command) {
        Ok(server) => Some(server),
        Err(Some(2 | 3 | POWER_LOSS_EXIT_CODE)) => None,
        Err(code) => panic!("{code:?}: {}", folder.log()),
    }
}

fn compile_fault_library() -> PathBuf {
    let source = repository("crates/untaken/tests/e2e/survival/faults.c");
    let name = format!("faults-{}.so", std::process::id());
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);

    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o"]);
    Output::of(compiler.arg(&library).arg(source)).ok();
    library
}

/// The path of each storage operation so far, within the data folder.
fn operated_paths(folder: &Folder) -> Vec<String> {
    let log = std::fs::read_to_string(folder.path("notes/operations")).unwrap();
    log.lines().map(String::from).collect()
}

/// Replaces the data folder with what a disk would be sure to have after a loss of power.
fn discard_unsynced_data(folder: &Folder) {
    let data = folder.path("data");
    let inode = data.metadata().unwrap().ino().to_string();
    std::fs::rename(&data, folder.path("lost")).unwrap();
    restore_synced_folder(&folder.path("notes"), &inode, &data);
}

fn restore_synced_folder(notes: &Path, inode: &str, target: &Path) {
    std::fs::create_dir(target).unwrap();
    let listing = String::from_utf8(synced_content(notes, inode)).unwrap();
    for line in listing.lines() {
        let fields: Vec<&str> = line.splitn(3, ' ').collect();
        let [entry_inode, is_folder, name] = fields[..] else {
            panic!("{line:?} is not an entry of a folder");
        };
        if is_folder == "1" {
            restore_synced_folder(notes, entry_inode, &target.join(name));
        } else {
            std::fs::write(target.join(name), synced_content(notes, entry_inode)).unwrap();
        }
    }
}

/// A file or a folder that was never synced is empty.
fn synced_content(notes: &Path, inode: &str) -> Vec<u8> {
    std::fs::read(notes.join(inode)).unwrap_or_default()
}
