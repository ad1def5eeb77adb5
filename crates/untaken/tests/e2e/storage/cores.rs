//! A large backlog is settled in several segments at once, with the same result as in one.

use std::process::Command;

use serde_json::{Value, json};
use untaken_store::DuplicateCheck;
use untaken_testkit::spans::{Span, calls, span};

use crate::harness::{Folder, Output, append_spans, copy};

const RUNS: u64 = 420;

/// Mostly plain spans, which are the quickest way to a backlog that is worth dividing.
fn run(number: u64) -> Vec<Value> {
    let mut spans = calls(number, &["get_order", "issue_refund!"]);
    spans.extend((4..=100).map(|step| span(step, 1, "step", json!({})).in_run(number)));
    spans
}

#[test]
fn two_cores_settle_a_backlog_as_one_does() {
    let on_all_cores = Folder::new();
    let store = on_all_cores.open_store();
    for first in (1..=RUNS).step_by(20) {
        let spans = Vec::from_iter((first..first + 20).flat_map(run));
        append_spans(
            &store,
            &spans,
            DuplicateCheck::Later,
            jiff::Timestamp::now().into(),
        );
    }
    drop(store);
    let on_one_core = Folder::new();
    copy(&on_all_cores, &on_one_core, "data");

    on_all_cores.run(&["maintain"]).ok();
    let mut pinned = Command::new("taskset");
    pinned.args([
        "--cpu-list",
        &first_allowed_core(),
        env!("CARGO_BIN_EXE_untaken"),
        "maintain",
        "--data",
    ]);
    Output::of(pinned.arg(on_one_core.path("data"))).ok();

    let count_segments =
        |folder: &Folder| std::fs::read_dir(folder.path("data/hot")).unwrap().count();
    let cores = std::thread::available_parallelism().unwrap().get();
    assert_eq!(count_segments(&on_one_core), 1);
    assert_eq!(count_segments(&on_all_cores), cores.min(2));
    for statement in [
        "SELECT * FROM runs ORDER BY run_id",
        "SELECT * FROM actions ORDER BY run_id, span_id",
        "SELECT count(*) FROM spans",
        "SELECT * FROM aggregates",
    ] {
        assert_eq!(on_all_cores.rows(statement), on_one_core.rows(statement));
    }
    on_all_cores.run(&["verify"]).prints(0, "Verified");
}

fn first_allowed_core() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let (_, list) = status.split_once("Cpus_allowed_list:").unwrap();
    list.trim_start()
        .chars()
        .take_while(char::is_ascii_digit)
        .collect()
}
