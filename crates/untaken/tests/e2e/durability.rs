//! Acknowledged means durable.

use std::io::{BufRead, BufReader, Write};
use std::time::Duration;

use serde_json::json;

use crate::harness::{Folder, JSON};
use crate::spans::*;

#[track_caller]
pub(crate) fn eventually(condition: impl Fn() -> bool) {
    assert!(
        std::iter::repeat_with(|| std::thread::sleep(Duration::from_millis(20)))
            .take(3000)
            .any(|()| condition())
    );
}

#[test]
fn a_failure_that_arrives_after_a_restart_reopens_its_run() {
    let folder = Folder::new();
    folder.serve().send(&[
        agent(),
        tool(2, "get_order", json!({}), json!({ "order_id": "W-1001" })),
    ]);
    folder.run(&["maintain"]).ok();
    folder.serve().send(&[tool(
        3,
        "cancel_order",
        json!({ "order_id": "W-1001" }),
        json!({}),
    )
    .failing("no")]);
    for _ in 0..2 {
        assert_eq!(
            folder.rows("SELECT spans, failed_actions FROM runs"),
            ["3 1"]
        );
        assert_eq!(
            folder.rows("SELECT result_use FROM actions WHERE position = 1"),
            ["used"]
        );
        folder.run(&["maintain"]).ok();
    }
}

#[test]
fn sigterm_finishes_the_request_under_way_and_settles() {
    let folder = Folder::new();
    let server = folder.serve();
    let (address, body) = (
        server.url.trim_start_matches("http://"),
        request(&[agent()]),
    );
    let mut connection = std::net::TcpStream::connect(address).unwrap();
    let head = "POST /v1/traces HTTP/1.1\r\nhost: x\r\ncontent-type: application/json\r\nexpect: 100-continue";
    write!(
        connection,
        "{head}\r\ncontent-length: {}\r\n\r\n",
        body.len()
    )
    .unwrap();
    let mut lines = BufReader::new(connection.try_clone().unwrap())
        .lines()
        .map(Result::unwrap)
        .filter(|line| !line.is_empty());
    assert_eq!(lines.next().unwrap(), "HTTP/1.1 100 Continue");

    server.signal_stop();
    eventually(|| std::net::TcpStream::connect(address).is_err());
    connection.write_all(body.as_bytes()).unwrap();
    assert_eq!(lines.next().unwrap(), "HTTP/1.1 200 OK");
    server.wait();
    assert!(folder.objects("batches").is_empty());
    assert_eq!(folder.rows("SELECT run_id FROM runs"), [RUN]);
}

#[test]
fn the_server_settles_by_itself() {
    let folder = Folder::new();
    let server = folder.serve();
    server.send(&[agent()]);
    eventually(|| folder.objects("batches").is_empty());
    assert!(
        folder
            .objects("hot")
            .iter()
            .any(|file| file.ends_with("runs.parquet"))
    );
}

#[test]
fn a_storage_fault_is_a_503_and_needs_no_restart() {
    let folder = Folder::new();
    let server = folder.serve();
    std::fs::remove_dir(folder.path("data/batches")).unwrap();
    assert_eq!(
        server
            .post("/v1/traces", &[JSON], request(&[agent()]))
            .status,
        503
    );
    std::fs::create_dir(folder.path("data/batches")).unwrap();
    server.send(&[agent()]);
    assert_eq!(folder.rows("SELECT count(*) FROM spans"), ["1"]);
}

#[test]
fn small_segments_are_merged_and_strays_are_swept() {
    let folder = Folder::new();
    let stray = "data/batches/0123456789abcdef0123456789abcdef";
    folder.import(&[agent()]).write(stray, "left by a crash");
    (2..=8).for_each(|run| _ = folder.import(&[agent().in_run(run)]));
    assert!(!folder.path(stray).exists());
    assert_eq!(folder.objects("payloads").len(), 1);
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["8"]);
    assert!(
        folder
            .run(&["show", RUN, "--raw"])
            .ok()
            .contains("gen_ai.agent.name clerk")
    );
}
