//! The limits on a run, on a request and on the queue of requests.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::ops::Range;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, chat, span};

use super::{post_spans, read_raw_run};
use crate::harness::{Folder, Reply, items};

#[test]
fn a_span_past_the_limit_of_its_run_is_rejected_and_repeats_do_not_count() {
    let folder = Folder::with_config("[limits]\nspans_per_run = 3");
    let server = folder.serve();
    let step = |number| span(number, 0, "step", json!({}));
    for _ in 0..3 {
        server.send(&[step(1), step(2), step(3)]);
    }

    post_spans(&server, &[step(4), agent().in_run(2)])
        .says(200, r#""rejectedSpans":"1""#)
        .says(200, "limits.spans_per_run");

    assert_eq!(
        folder.rows("SELECT spans FROM runs ORDER BY run_id"),
        ["3", "1"]
    );
}

/// A span whose name is 800,000 random hex digits.
fn large_span(number: u64) -> Value {
    let mut random = StdRng::seed_from_u64(number);
    let bytes: Vec<u8> = (0..400_000).map(|_| random.random()).collect();
    span(number, 0, &hex::encode(bytes), json!({}))
}

#[test]
fn a_span_that_makes_its_run_too_large_is_rejected() {
    let folder = Folder::with_config("[limits]\nrun_mib = 1");
    let server = folder.serve();
    server.send(&[large_span(1)]);

    post_spans(&server, &[large_span(2)]).says(200, "limit of 1 MiB (`limits.run_mib`)");

    assert_eq!(folder.rows("SELECT spans FROM runs"), ["1"]);
}

#[test]
fn a_repeated_history_counts_once_toward_the_limit_on_a_run_until_it_is_four_times_that() {
    let folder = Folder::with_config("[limits]\nrun_mib = 1");
    let history: String = (0..20_000).map(|number| format!("{number} ")).collect();
    let model_calls = |numbers: Range<u64>| -> Vec<Value> {
        numbers
            .map(|number| chat(number, json!({ "text": history })))
            .collect()
    };
    folder.import(&model_calls(2..8));
    let server = folder.serve();
    server.send(&model_calls(8..30));

    post_spans(&server, &model_calls(30..50)).says(200, "larger than the limit of 1 MiB");

    let raw = read_raw_run(&server);
    for (index, span) in items(&raw["spans"])[..28].iter().enumerate() {
        let has_history = span["attributes"]["text"] == history;
        assert!(has_history, "span {index} has lost its history");
    }
}

#[test]
fn an_oversize_request_is_refused_from_its_header() {
    let folder = Folder::new();
    let server = folder.serve();
    let mut connection = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    let length = (64 << 20) + 1;

    let head = format!("POST /v1/traces HTTP/1.1\r\nhost: x\r\ncontent-length: {length}\r\n\r\n");
    connection.write_all(head.as_bytes()).unwrap();

    let status_line = BufReader::new(connection).lines().next().unwrap().unwrap();
    assert_eq!(status_line, "HTTP/1.1 413 Payload Too Large");
}

#[test]
#[cfg(target_os = "linux")]
fn a_compression_bomb_costs_no_more_memory_than_the_limit() {
    use crate::harness::{PROTOBUF, gzip};

    let folder = Folder::with_config("[limits]\nbody_mib = 4");
    let server = folder.serve();
    let mebibyte = vec![0; 1 << 20];
    let peak_before = server.peak_mib();

    for (encoding, compressed) in [
        ("gzip", gzip(&mebibyte)),
        ("zstd", zstd::encode_all(mebibyte.as_slice(), 1).unwrap()),
    ] {
        let headers = [PROTOBUF, ("content-encoding", encoding)];
        server
            .post("/v1/traces", &headers, compressed.repeat(700))
            .says(413, "4 MiB");
    }

    let peak_after = server.peak_mib();
    assert!(
        peak_after - peak_before < 64,
        "from {peak_before} to {peak_after} MiB"
    );
}

#[test]
fn a_slow_disk_fills_a_bounded_queue_and_then_asks_senders_to_retry() {
    let folder = Folder::with_config("[limits]\nbody_mib = 1");
    let server = folder.serve();
    server.send(&[agent()]);
    // Holding the catalog's write lock stalls every commit, as a slow disk would.
    let catalog = rusqlite::Connection::open(folder.path("data/catalog.sqlite")).unwrap();
    catalog.execute_batch("BEGIN IMMEDIATE").unwrap();

    let replies: Vec<Reply> = std::thread::scope(|scope| {
        let server = &server;
        let mut senders = Vec::new();
        for run in 2..50 {
            senders.push(scope.spawn(move || post_spans(server, &[agent().in_run(run)])));
        }
        senders
            .into_iter()
            .map(|sender| sender.join().unwrap())
            .collect()
    });

    for reply in &replies {
        assert_eq!(reply.status, 503);
        assert_eq!(reply.header("retry-after"), "1");
    }
    let names_the_queue = |reply: &Reply| reply.text().contains("its queue is full");
    assert!(replies.iter().any(names_the_queue));

    drop(catalog);
    server.send(&[agent().in_run(99)]);
}
