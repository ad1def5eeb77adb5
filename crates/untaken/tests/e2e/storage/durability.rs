//! What the server has acknowledged survives restarts, shutdowns and faults.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::json;
use untaken_testkit::spans::{RUN, Span, agent, request, tool};

use crate::harness::{Folder, JSON, eventually};

#[test]
fn a_failure_that_arrives_after_a_restart_reopens_its_run() {
    let folder = Folder::new();
    let order = json!({ "order_id": "W-1001" });
    let lookup = tool(2, "get_order", json!({}), order.clone());
    folder.serve().send(&[agent(), lookup]);
    folder.run(&["maintain"]).ok();

    let failure = tool(3, "cancel_order", order, json!({})).failing("no");
    folder.serve().send(&[failure]);

    for stage in ["before settling", "after settling"] {
        let runs = folder.rows("SELECT spans, failed_actions FROM runs");
        assert_eq!(runs, ["3 1"], "{stage}");
        let result_use = folder.rows("SELECT result_use FROM actions WHERE position = 1");
        assert_eq!(result_use, ["used"], "{stage}");
        folder.run(&["maintain"]).ok();
    }
}

#[test]
fn sigterm_finishes_the_request_under_way_and_settles() {
    let folder = Folder::new();
    let server = folder.serve();
    let address = server.url.trim_start_matches("http://");
    let body = request(&[agent()]);

    // "100 Continue" shows that the server has begun the request and is waiting for its body.
    let head = format!(
        "POST /v1/traces HTTP/1.1\r\n\
         host: x\r\n\
         content-type: application/json\r\n\
         expect: 100-continue\r\n\
         content-length: {}\r\n\r\n",
        body.len()
    );
    let mut connection = TcpStream::connect(address).unwrap();
    connection.write_all(head.as_bytes()).unwrap();
    let mut reply_lines = BufReader::new(connection.try_clone().unwrap())
        .lines()
        .map(Result::unwrap)
        .filter(|line| !line.is_empty());
    assert_eq!(reply_lines.next().unwrap(), "HTTP/1.1 100 Continue");

    server.signal_stop();
    eventually(|| TcpStream::connect(address).is_err());
    connection.write_all(body.as_bytes()).unwrap();
    assert_eq!(reply_lines.next().unwrap(), "HTTP/1.1 200 OK");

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
    let hot_files = folder.objects("hot");
    assert!(hot_files.iter().any(|file| file.ends_with("runs.parquet")));
}

#[test]
fn a_storage_fault_is_a_503_and_needs_no_restart() {
    let folder = Folder::new();
    let server = folder.serve();
    let batches = folder.path("data/batches");

    std::fs::remove_dir(&batches).unwrap();
    let reply = server.post("/v1/traces", &[JSON], request(&[agent()]));
    assert_eq!(reply.status, 503);

    std::fs::create_dir(&batches).unwrap();
    server.send(&[agent()]);
    assert_eq!(folder.rows("SELECT count(*) FROM spans"), ["1"]);
}

#[test]
fn small_segments_are_merged() {
    let folder = Folder::new();
    for run in 1..=8 {
        folder.import(&[agent().in_run(run)]);
    }

    assert_eq!(folder.objects("payloads").len(), 1);
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["8"]);
    folder
        .run(&["show", RUN, "--raw"])
        .prints(0, "gen_ai.agent.name clerk");
}

#[test]
fn a_file_left_by_a_crash_is_removed() {
    let folder = Folder::new();
    folder.import(&[agent()]);
    let orphan = "data/batches/0123456789abcdef0123456789abcdef";
    folder.write(orphan, "left by a crash");

    folder.import(&[agent().in_run(2)]);
    assert!(!folder.path(orphan).exists());
}
