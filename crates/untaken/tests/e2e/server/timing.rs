//! What an operator can see of where the time goes.

use serde_json::json;
use untaken_testkit::spans::{agent, tool};

use crate::harness::{Folder, assert_hidden, eventually};

#[test]
fn work_is_timed_in_the_metrics_and_in_the_log_without_content() {
    let folder = Folder::new();
    let mut command = folder.command(&[
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--grpc-listen",
        "127.0.0.1:0",
    ]);
    command.env("UNTAKEN_LOG", "debug");
    let server = folder.start(command).unwrap();
    let metrics = || server.get("/metrics").text();
    let no_wait = "untaken_oldest_pending_record_age_seconds 0\n";
    assert!(metrics().contains(no_wait));

    server.send(&[tool(
        2,
        "find_zebra",
        json!({ "name": "zebra" }),
        json!("zebra"),
    )]);
    eventually(|| !metrics().contains(no_wait));
    server.send(&[agent()]);
    folder.run(&["sql", "SELECT 'zebra' FROM runs"]).ok();
    folder.run(&["maintain"]).ok();

    let metrics = metrics();
    assert!(metrics.contains(no_wait));
    for work in [
        "append",
        "settle",
        "settle.prepare",
        "settle.write",
        "settle.commit",
        "upkeep",
        "snapshot",
    ] {
        let series = format!("untaken_work_duration_seconds_count{{work=\"{work}\"}}");
        assert!(metrics.contains(&series), "{series}");
    }
    assert!(metrics.contains("untaken_operation_duration_seconds_count{operation=\"sql\"} 1\n"));

    let log = folder.log();
    for line in ["append took", "operation sql took", "settle.commit"] {
        assert!(log.contains(line), "{line} in {log}");
    }
    assert_hidden(&log, &["zebra"]);
}
