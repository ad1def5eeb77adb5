//! Settles copies of one backlog with `untaken maintain`, on one core and on two.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use tempfile::TempDir;
use untaken_store::SettleScope;
use wait4::Wait4;

use crate::workload::{SPANS_PER_RUN, append_runs, now, open_store};

const ATTEMPTS: usize = 3;

struct Measurement {
    seconds: f64,
    cpu_seconds: f64,
    peak_mebibytes: u64,
}

pub(crate) fn report(span_count: u64) {
    let backlog = tempfile::tempdir().unwrap();
    append_runs(
        &open_store(backlog.path()),
        1..span_count / SPANS_PER_RUN + 1,
    );

    println!("| Cores | Seconds | CPU-seconds | Peak MiB |\n|---|---|---|---|");
    let [one, two] = [1, 2].map(|cores| {
        let attempts = (0..ATTEMPTS).map(|_attempt| maintain(backlog.path(), cores));
        let fastest = attempts.min_by(|left, right| left.seconds.total_cmp(&right.seconds));
        let fastest = fastest.unwrap();
        println!(
            "| {cores} | {:.2} | {:.2} | {} |",
            fastest.seconds, fastest.cpu_seconds, fastest.peak_mebibytes
        );
        fastest
    });
    println!(
        "\nTwo cores settle {span_count} spans {:.2} times as fast as one.",
        one.seconds / two.seconds
    );

    let store = open_store(backlog.path());
    let before = store.time_under_writers_lock();
    store.engine.settle(SettleScope::All, now()).unwrap();
    let serial_seconds = (store.time_under_writers_lock() - before).as_secs_f64();
    println!(
        "The writers' lock is held for {serial_seconds:.2} s, or {:.1}% of one core's time.",
        100.0 * serial_seconds / one.seconds
    );
}

fn maintain(backlog: &Path, cores: usize) -> Measurement {
    let copy = copy_of(backlog);
    let started = Instant::now();
    let mut child = Command::new("taskset")
        .args(["--cpu-list", &format!("0-{}", cores - 1)])
        .args([env!("CARGO_BIN_EXE_untaken"), "maintain", "--data"])
        .arg(copy.path().join("data"))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let ended = child.wait4().unwrap();
    assert!(ended.status.success());
    Measurement {
        seconds: started.elapsed().as_secs_f64(),
        cpu_seconds: (ended.rusage.utime + ended.rusage.stime).as_secs_f64(),
        peak_mebibytes: ended.rusage.maxrss >> 20,
    }
}

fn copy_of(folder: &Path) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    let mut command = Command::new("cp");
    command.arg("-a").arg(folder).arg(copy.path().join("data"));
    assert!(command.status().unwrap().success());
    // Otherwise the first sync of the settle would wait for the copy to reach the disk.
    assert!(Command::new("sync").status().unwrap().success());
    copy
}
