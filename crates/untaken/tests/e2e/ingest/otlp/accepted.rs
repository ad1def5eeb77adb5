//! Unusual requests that the server must accept.

use std::io::{Cursor, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use untaken_testkit::spans::{RUN, Span, agent, calls, id, logs, request, span};

use super::{GZIP, captured_body, read_raw_run};
use crate::harness::{Folder, JSON, PROTOBUF, Reply, client, gzip};

fn hex_to_base64(hex_digits: &str) -> String {
    BASE64_STANDARD.encode(hex::decode(hex_digits).unwrap())
}

fn position_of(needle: &[u8], bytes: &[u8]) -> usize {
    bytes
        .windows(needle.len())
        .position(|window| window == needle)
        .unwrap()
}

/// A request with five spans, each of which is written in an unusual way.
fn request_with_odd_json() -> Vec<u8> {
    let odd_attributes = json!([
        { "key": "none" },
        { "key": "null", "value": null },
        { "key": "empty", "value": {} },
        { "key": "null_text", "value": { "stringValue": null } },
        { "key": "number", "value": { "intValue": 7 } },
        { "key": "nan", "value": { "doubleValue": "NaN" } },
        { "key": "new", "value": { "futureValue": [] } },
    ]);
    let spans = [
        span(1, 0, "base64", json!({}))
            .set("traceId", hex_to_base64(RUN))
            .set("spanId", hex_to_base64(&id(1))),
        span(2, 1, "upper", json!({}))
            .set("traceId", RUN.to_uppercase())
            .set("unknownField", json!({ "a": [] })),
        span(3, 1, "names", json!({}))
            .set("kind", "SPAN_KIND_SERVER")
            .set("status", json!({ "code": "STATUS_CODE_ERROR" })),
        span(4, 1, "attributes", json!({}))
            .set("attributes", odd_attributes)
            .set("events", Value::Null),
        span(5, 1, "cut LONE BROKEN", json!({}))
            .set("startTimeUnixNano", 1_790_000_000_050_000_000_u64),
    ];
    // The last name gets half of a surrogate pair, and then half of a UTF-8 sequence.
    let mut body = request(&spans).replace("LONE", r"\ud83d").into_bytes();
    let start = position_of(b"BROKEN", &body);
    body.splice(start..start + "BROKEN".len(), [0xf0, 0x9f]);
    body
}

#[test]
fn odd_but_valid_json_is_accepted() {
    let folder = Folder::new();
    let server = folder.serve();
    let content_type = ("content-type", "Application/JSON; charset=utf-8");

    let reply = server.post("/v1/traces", &[content_type], request_with_odd_json());

    assert_eq!(reply.status, 200);
    assert_eq!(reply.text(), "{}");
    assert_eq!(reply.header("content-type"), "application/json");
    let statement =
        format!("SELECT name, error FROM spans WHERE run_id = '{RUN}' ORDER BY span_id");
    assert_eq!(
        folder.rows(&statement),
        [
            "base64 false",
            "upper false",
            "names true",
            "attributes false",
            "cut \u{fffd} \u{fffd} false"
        ]
    );
}

#[test]
fn broken_utf8_in_protobuf_keeps_the_span() {
    let folder = Folder::new();
    let server = folder.serve();
    let mut body = captured_body("pydantic-ai/001.traces.pb");
    let start_of_name = position_of(b"chat", &body);
    body[start_of_name] = 0xf0;

    let reply = server.post("/v1/traces", &[PROTOBUF], body);

    assert_eq!(reply.status, 200);
    assert!(reply.body.is_empty());
    assert_eq!(
        folder.rows("SELECT count(*) FROM spans WHERE name LIKE '\u{fffd}hat%'"),
        ["1"]
    );
}

#[test]
fn a_request_with_no_spans_succeeds_and_makes_no_run() {
    let folder = Folder::new();
    let server = folder.serve();
    let metrics = captured_body("ms-agent-framework/008.metrics.pb");

    server.post("/v1/traces", &[PROTOBUF], "").says(200, "");
    server.post("/v1/logs", &[JSON], "\u{feff}{}").says(200, "");
    server
        .post("/v1/metrics", &[PROTOBUF], metrics)
        .says(200, "");

    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["0"]);
    assert_eq!(server.get("/healthz").status, 200);
}

#[test]
fn a_metric_that_also_decodes_as_a_span_is_accepted() {
    let folder = Folder::new();
    let server = folder.serve();
    let gauge = b"\x0a\x22\x12\x20\x12\x1e\x0a\x10process.cpu.load\x12\x08CPU load\x2a\x00";
    server.post("/v1/metrics", &[PROTOBUF], gauge).says(200, "");
}

#[test]
fn a_chunked_request_is_read() {
    let folder = Folder::new();
    let server = folder.serve();
    let body_of_unknown_length =
        ureq::SendBody::from_owned_reader(Cursor::new(request(&[agent()])));

    let response = client()
        .post(format!("{}/v1/traces", server.url))
        .header("content-type", "application/json")
        .send(body_of_unknown_length);

    assert_eq!(Reply::of(response).status, 200);
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["1"]);
}

#[test]
fn gzip_and_zstd_are_read() {
    let folder = Folder::new();
    let server = folder.serve();
    let as_gzip = gzip(request(&[agent()]).as_bytes());
    let as_zstd = zstd::bulk::compress(request(&[agent().in_run(2)]).as_bytes(), 1).unwrap();

    server
        .post("/v1/traces", &[JSON, GZIP], as_gzip)
        .says(200, "");
    server
        .post("/v1/traces", &[JSON, ("content-encoding", "zstd")], as_zstd)
        .says(200, "");

    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["2"]);
}

#[test]
fn each_of_the_collectors_compressions_is_read() {
    let folder = Folder::new();
    let server = folder.serve();
    let body_of_run = |run| request(&calls(run, &["get_order"])).into_bytes();

    let mut framed_snappy = snap::write::FrameEncoder::new(Vec::new());
    framed_snappy.write_all(&body_of_run(1)).unwrap();
    let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
    lz4.write_all(&body_of_run(2)).unwrap();
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    zlib.write_all(&body_of_run(3)).unwrap();
    let raw_snappy = snap::raw::Encoder::new().compress_vec(&body_of_run(4));

    for (encoding, body) in [
        ("x-snappy-framed", framed_snappy.into_inner().unwrap()),
        ("lz4", lz4.finish().unwrap()),
        ("zlib", zlib.finish().unwrap()),
        ("snappy", raw_snappy.unwrap()),
    ] {
        let headers = [JSON, ("content-encoding", encoding)];
        server.post("/v1/traces", &headers, body).says(200, "{}");
    }
    assert_eq!(folder.rows("SELECT count(*) FROM actions"), ["4"]);
}

#[test]
fn bytes_are_read_in_either_base64_alphabet() {
    let folder = Folder::new();
    let server = folder.serve();
    let attributes = json!([
        { "key": "a", "value": { "bytesValue": "-_8" } },
        { "key": "b", "value": { "bytesValue": "+/8=" } },
    ]);

    server.send(&[
        agent(),
        span(2, 1, "odd", json!({})).set("attributes", attributes),
    ]);

    assert_eq!(
        read_raw_run(&server)["spans"][1]["attributes"],
        json!({ "a": "+/8=", "b": "+/8=" })
    );
}

#[test]
fn a_span_that_ends_at_the_largest_time_is_kept() {
    let folder = Folder::new();
    let server = folder.serve();
    let endless = span(2, 1, "odd", json!({})).set("endTimeUnixNano", u64::MAX.to_string());

    server.send(&[agent(), endless]);

    assert_eq!(read_raw_run(&server)["spans"][1]["name"], "odd");
}

#[test]
fn a_log_record_with_an_invalid_span_id_is_accepted() {
    let folder = Folder::new();
    let server = folder.serve();
    server.send(&[agent()]);
    let body = logs(&[json!({ "traceId": RUN, "spanId": "0", "timeUnixNano": "1" })]);

    assert_eq!(server.post("/v1/logs", &[JSON], body).text(), "{}");
    assert_eq!(read_raw_run(&server)["spans"][0]["name"], "invoke_agent");
}
