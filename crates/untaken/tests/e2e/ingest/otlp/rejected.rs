//! Spans and requests that cannot be stored.
//!
//! A whole request is refused with a status that exporters do not retry.

use serde_json::{Value, json};
use untaken_testkit::spans::{RUN, Span, agent, logs, own, span};

use super::{GZIP, captured_body, post_spans};
use crate::harness::{Folder, JSON, PROTOBUF, Server, gzip};

/// A span with an attribute that is nested in `depth` arrays.
fn span_with_nesting(depth: usize) -> Value {
    let mut value = json!({ "intValue": 1 });
    for _ in 0..depth {
        value = json!({ "arrayValue": { "values": [value] } });
    }
    span(2, 1, "deep", json!({})).set("attributes", json!([{ "key": "k", "value": value }]))
}

fn decision_with_candidates(count: usize) -> Value {
    let candidates = vec![json!({ "name": "x" }); count];
    own(
        3,
        1,
        "decision",
        json!({ "decision.candidates": candidates }),
    )
}

#[test]
fn a_bad_span_costs_only_that_span() {
    let folder = Folder::with_config("[limits]\ncandidates = 3");
    let server = folder.serve();
    server.send(&[span_with_nesting(30), decision_with_candidates(3)]);

    for (bad_span, reason) in [
        (json!({ "name": "no ids" }), "trace id is missing"),
        (
            agent().set("spanId", "0000000000000000"),
            "span id is missing",
        ),
        (agent().set("parentSpanId", "abcd"), "parent span id"),
        (
            agent().set("startTimeUnixNano", "dana@example.com"),
            "`startTimeUnixNano` has the wrong type",
        ),
        (span_with_nesting(31), "nest deeper than the limit of 30"),
        (span_with_nesting(200), "nest deeper than the limit of 30"),
        (
            decision_with_candidates(4),
            "more candidates than the limit of 3",
        ),
    ] {
        let reply = post_spans(&server, &[agent(), bad_span]).says(200, reason);
        assert_eq!(reply.json()["partialSuccess"]["rejectedSpans"], "1");
        assert!(!reply.text().contains("dana"), "{}", reply.text());
    }

    assert_eq!(folder.rows("SELECT count(*) FROM spans"), ["3"]);
    let expected_counts = json!({
        "received": 16, "pending": 0, "stored": 3, "duplicate": 6, "rejected": 7,
        "sampled_out": 0, "expired": 0, "erased": 0, "lost": 0,
    });
    let report = folder.run(&["maintain", "--json"]).json();
    assert_eq!(report["records"], expected_counts);
}

/// A server that takes bodies of up to 1 MiB, and to which only bad requests are sent.
struct RefusingServer {
    server: Server,
    folder: Folder,
}

impl RefusingServer {
    fn start() -> Self {
        let folder = Folder::with_config("[limits]\nbody_mib = 1");
        let server = folder.serve();
        Self { server, folder }
    }

    /// Checks the refusal of a request. It must be protobuf if the request was, and otherwise JSON.
    #[track_caller]
    fn assert_refuses(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
        status: u16,
        message: &str,
    ) {
        let reply = self.server.post(path, headers, body).says(status, message);
        let expected_type = if headers.contains(&PROTOBUF) {
            "application/x-protobuf"
        } else {
            "application/json"
        };
        assert_eq!(reply.header("content-type"), expected_type);
    }

    #[track_caller]
    fn assert_no_span_is_stored(&self) {
        let statement = "SELECT count(*) FROM runs WHERE spans > 0";
        assert_eq!(self.folder.rows(statement), ["0"]);
    }

    /// Exports one uncompressed message over gRPC, and returns the status code of the reply.
    fn grpc_status(&self, message: &[u8]) -> String {
        let mut frame = vec![0];
        frame.extend((message.len() as u32).to_be_bytes());
        frame.extend(message);
        let route = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
        let headers = [("content-type", "application/grpc")];
        let reply = self.server.post(route, &headers, frame);
        reply.header("grpc-status").into()
    }
}

fn body_over_the_limit() -> Vec<u8> {
    vec![b' '; (1 << 20) + 1]
}

#[test]
fn a_body_sent_to_the_path_of_another_signal_is_a_400_that_names_its_signal() {
    let server = RefusingServer::start();
    for (path, capture, message) in [
        (
            "/v1/traces",
            "google-adk/002.logs.pb",
            "it holds logs, which go to /v1/logs",
        ),
        (
            "/v1/traces",
            "ms-agent-framework/008.metrics.pb",
            "it holds metrics",
        ),
        ("/v1/logs", "google-adk/001.traces.pb", "it holds traces"),
    ] {
        server.assert_refuses(path, &[PROTOBUF], captured_body(capture), 400, message);
    }
    let json_logs = logs(&[json!({ "traceId": RUN })]);
    server.assert_refuses("/v1/traces", &[JSON], json_logs, 400, "it holds logs");

    // A refused body is noted on the runs that it names, but none of its spans is stored.
    assert_eq!(server.folder.rows("SELECT sum(spans) FROM runs"), ["0"]);
}

#[test]
fn a_body_that_cannot_be_decoded_is_a_400() {
    let server = RefusingServer::start();
    let deeply_nested = "[".repeat(100_000);
    for (headers, body, message) in [
        (
            &[PROTOBUF][..],
            &b"\x0a\xff\xff"[..],
            "not an OTLP protobuf message",
        ),
        (&[JSON], br#"{"resourceSpans": ["#, "not valid JSON"),
        (&[JSON], deeply_nested.as_bytes(), "not valid JSON"),
        (
            &[JSON],
            br#"{"resourceSpans": 7}"#,
            "`resourceSpans` is not an array",
        ),
        (&[JSON, GZIP], b"{}", "does not decompress"),
    ] {
        server.assert_refuses("/v1/traces", headers, body, 400, message);
    }
    server.assert_no_span_is_stored();
}

#[test]
fn a_body_over_the_limit_is_a_413_whether_or_not_it_is_compressed() {
    let server = RefusingServer::start();
    let body = body_over_the_limit();
    server.assert_refuses("/v1/traces", &[JSON], &body, 413, "limit of 1 MiB");
    server.assert_refuses(
        "/v1/traces",
        &[JSON, GZIP],
        gzip(&body),
        413,
        "limit of 1 MiB",
    );
    server.assert_no_span_is_stored();
}

#[test]
fn an_unknown_content_type_or_encoding_is_a_415() {
    let server = RefusingServer::start();
    let plain_text = [("content-type", "text/plain")];
    let brotli = [JSON, ("content-encoding", "br")];
    server.assert_refuses("/v1/traces", &plain_text, "{}", 415, "Content-Type must be");
    server.assert_refuses("/v1/traces", &brotli, "{}", 415, "must be gzip");
    server.assert_no_span_is_stored();
}

#[test]
fn a_doubled_path_is_a_404_that_says_the_endpoint_takes_no_path() {
    let server = RefusingServer::start();
    server.assert_refuses(
        "/v1/traces/v1/traces",
        &[PROTOBUF],
        "",
        404,
        "takes no path",
    );
    server.assert_no_span_is_stored();
}

#[test]
fn grpc_gives_its_own_status_to_a_malformed_or_oversize_message() {
    const INVALID_ARGUMENT: &str = "3";
    const RESOURCE_EXHAUSTED: &str = "8";
    let server = RefusingServer::start();
    assert_eq!(server.grpc_status(b"\x0a\xff\xff"), INVALID_ARGUMENT);
    assert_eq!(
        server.grpc_status(&body_over_the_limit()),
        RESOURCE_EXHAUSTED
    );
}
