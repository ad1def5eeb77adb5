//! The protocol's rules, and inputs that have broken other trace stores.

use std::io::{BufRead, BufReader, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::harness::{Capture, Folder, JSON, PROTOBUF, Reply, client, files_under, gzip, items};
use crate::spans::*;

const GZIP: (&str, &str) = ("content-encoding", "gzip");

fn capture_file(name: &str) -> Vec<u8> {
    std::fs::read(crate::harness::repository("tests/captures/refund").join(name)).unwrap()
}

#[test]
fn odd_but_valid_json_is_accepted() {
    let folder = Folder::new();
    let server = folder.serve();
    let base64 = |hex: &str| BASE64_STANDARD.encode(hex::decode(hex).unwrap());
    let odd_attributes = json!([
        { "key": "none" }, { "key": "null", "value": null }, { "key": "empty", "value": {} },
        { "key": "null_text", "value": { "stringValue": null } }, { "key": "number", "value": { "intValue": 7 } },
        { "key": "nan", "value": { "doubleValue": "NaN" } }, { "key": "new", "value": { "futureValue": [] } },
    ]);
    let spans = [
        span(1, 0, "base64", json!({}))
            .set("traceId", base64(RUN))
            .set("spanId", base64(&id(1))),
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
    let mut body = request(&spans).replace("LONE", r"\ud83d").into_bytes();
    let broken = body
        .windows(6)
        .position(|window| window == b"BROKEN")
        .unwrap();
    body.splice(broken..broken + 6, [0xf0, 0x9f]);
    let reply = server.post(
        "/v1/traces",
        &[("content-type", "Application/JSON; charset=utf-8")],
        body,
    );
    assert_eq!(
        (
            reply.status,
            reply.text(),
            reply.headers["content-type"].to_str().unwrap()
        ),
        (200, "{}".into(), JSON.1)
    );
    assert_eq!(
        folder.rows(&format!(
            "SELECT name, error FROM spans WHERE run_id = '{RUN}' ORDER BY span_id"
        )),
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
    let mut body = capture_file("pydantic-ai/001.traces.pb");
    let name = body
        .windows(4)
        .position(|window| window == b"chat")
        .unwrap();
    body[name] = 0xf0;
    let reply = server.post("/v1/traces", &[PROTOBUF], body);
    assert_eq!((reply.status, reply.body.len()), (200, 0));
    assert_eq!(
        folder.rows("SELECT count(*) FROM spans WHERE name LIKE '\u{fffd}hat%'"),
        ["1"]
    );
}

#[test]
fn a_bad_span_costs_only_that_span() {
    let folder = Folder::with_config("[limits]\ncandidates = 3");
    let server = folder.serve();
    let nested = |depth| {
        (0..depth).fold(
            json!({ "intValue": 1 }),
            |inner, _| json!({ "arrayValue": { "values": [inner] } }),
        )
    };
    let nesting = |depth| {
        span(2, 1, "deep", json!({})).set(
            "attributes",
            json!([{ "key": "k", "value": nested(depth) }]),
        )
    };
    let deciding = |count| {
        own(
            3,
            1,
            "decision",
            json!({ "decision.candidates": vec![json!({ "name": "x" }); count] }),
        )
    };
    server.send(&[nesting(30), deciding(3)]);
    for (bad, cause) in [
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
        (nesting(31), "nest deeper than the limit of 30"),
        (nesting(200), "nest deeper than the limit of 30"),
        (deciding(4), "more candidates than the limit of 3"),
    ] {
        let reply = server.post("/v1/traces", &[JSON], request(&[agent(), bad]));
        let partial = &reply.json()["partialSuccess"];
        assert_eq!(
            (reply.status, &partial["rejectedSpans"]),
            (200, &json!("1"))
        );
        assert!(
            reply.text().contains(cause) && !reply.text().contains("dana"),
            "{partial}"
        );
    }
    assert_eq!(folder.rows("SELECT count(*) FROM spans"), ["3"]);
    let counts = json!({ "received": 16, "pending": 0, "stored": 3, "duplicate": 6, "rejected": 7, "sampled_out": 0, "expired": 0, "erased": 0, "lost": 0 });
    assert_eq!(
        folder.run(&["maintain", "--json"]).json()["records"],
        counts
    );
}

#[test]
fn a_run_past_its_limit_is_refused_and_repeats_do_not_count() {
    let folder = Folder::with_config("[limits]\nspans_per_run = 3\nrun_mib = 1");
    let server = folder.serve();
    let spans: Vec<_> = (1..=4)
        .map(|number| span(number, 0, "step", json!({})))
        .collect();
    (0..3).for_each(|_| server.send(&spans[..3]));
    let reply = server.post(
        "/v1/traces",
        &[JSON],
        request(&[spans[3].clone(), agent().in_run(2)]),
    );
    assert!(
        reply.text().contains(r#""rejectedSpans":"1""#)
            && reply.text().contains("limits.spans_per_run"),
        "{}",
        reply.text()
    );
    let noise = |seed: u64| {
        let mut random = <rand::rngs::StdRng as rand::SeedableRng>::seed_from_u64(seed);
        hex::encode(Vec::from_iter(
            (0..400_000).map(|_| rand::Rng::random::<u8>(&mut random)),
        ))
    };
    let large = |number| span(number, 0, &noise(number), json!({})).in_run(3);
    server.send(&[large(1)]);
    assert!(
        server
            .post("/v1/traces", &[JSON], request(&[large(2)]))
            .text()
            .contains("limit of 1 MiB (`limits.run_mib`)")
    );
    assert_eq!(
        folder.rows("SELECT spans FROM runs ORDER BY run_id"),
        ["3", "1", "1"]
    );
}

#[test]
fn a_request_that_cannot_be_stored_gets_a_status_that_is_not_retried() {
    let folder = Folder::with_config("[limits]\nbody_mib = 1");
    let server = folder.serve();
    let too_large = vec![b' '; (1 << 20) + 1];
    let check = |path, headers: &[_], body: &[u8], status, message: &str| {
        let reply = server.post(path, headers, body);
        assert!(
            reply.status == status && reply.text().contains(message),
            "{path}: {} {}",
            reply.status,
            reply.text()
        );
        assert_eq!(
            reply.headers["content-type"],
            if headers[0] == PROTOBUF {
                PROTOBUF.1
            } else {
                JSON.1
            }
        );
    };
    check(
        "/v1/traces",
        &[PROTOBUF],
        &capture_file("google-adk/002.logs.pb"),
        400,
        "it holds logs, which go to /v1/logs",
    );
    check(
        "/v1/traces",
        &[PROTOBUF],
        &capture_file("ms-agent-framework/008.metrics.pb"),
        400,
        "it holds metrics",
    );
    check(
        "/v1/logs",
        &[PROTOBUF],
        &capture_file("google-adk/001.traces.pb"),
        400,
        "it holds traces",
    );
    check(
        "/v1/traces",
        &[JSON],
        logs(&[json!({ "traceId": RUN })]).as_bytes(),
        400,
        "it holds logs",
    );
    check(
        "/v1/traces",
        &[PROTOBUF],
        b"\x0a\xff\xff",
        400,
        "not an OTLP protobuf message",
    );
    check(
        "/v1/traces",
        &[JSON],
        b"{\"resourceSpans\": [",
        400,
        "not valid JSON",
    );
    check(
        "/v1/traces",
        &[JSON],
        "[".repeat(100_000).as_bytes(),
        400,
        "not valid JSON",
    );
    check(
        "/v1/traces",
        &[JSON],
        b"{\"resourceSpans\": 7}",
        400,
        "`resourceSpans` is not an array",
    );
    check(
        "/v1/traces",
        &[JSON, GZIP],
        b"{}",
        400,
        "does not decompress",
    );
    check("/v1/traces", &[JSON], &too_large, 413, "limit of 1 MiB");
    check(
        "/v1/traces",
        &[JSON, GZIP],
        &gzip(&too_large),
        413,
        "limit of 1 MiB",
    );
    check(
        "/v1/traces",
        &[("content-type", "text/plain")],
        b"{}",
        415,
        "Content-Type must be",
    );
    check(
        "/v1/traces",
        &[JSON, ("content-encoding", "br")],
        b"{}",
        415,
        "must be gzip",
    );
    check(
        "/v1/traces/v1/traces",
        &[PROTOBUF],
        b"",
        404,
        "takes no path",
    );
    assert_eq!(folder.rows("SELECT sum(spans) FROM runs"), ["0"]);

    let grpc = |message: &[u8]| {
        let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat();
        let route = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
        server
            .post(route, &[("content-type", "application/grpc")], framed)
            .headers["grpc-status"]
            .clone()
    };
    let (invalid_argument, resource_exhausted) = ("3", "8");
    assert_eq!(
        [grpc(b"\x0a\xff\xff"), grpc(&too_large)],
        [invalid_argument, resource_exhausted]
    );
}

#[test]
fn an_oversize_request_is_refused_from_its_header() {
    let folder = Folder::new();
    let server = folder.serve();
    let mut connection =
        std::net::TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    write!(
        connection,
        "POST /v1/traces HTTP/1.1\r\nhost: x\r\ncontent-length: {}\r\n\r\n",
        (64 << 20) + 1
    )
    .unwrap();
    assert_eq!(
        BufReader::new(connection).lines().next().unwrap().unwrap(),
        "HTTP/1.1 413 Payload Too Large"
    );
}

#[test]
fn empty_compressed_and_chunked_requests_succeed() {
    let folder = Folder::new();
    let server = folder.serve();
    for (path, headers, body) in [
        ("/v1/traces", &[PROTOBUF][..], Vec::new()),
        ("/v1/logs", &[JSON], "\u{feff}{}".into()),
        (
            "/v1/metrics",
            &[PROTOBUF],
            capture_file("ms-agent-framework/008.metrics.pb"),
        ),
        (
            "/v1/traces",
            &[JSON, GZIP],
            gzip(request(&[agent()]).as_bytes()),
        ),
        (
            "/v1/traces",
            &[JSON, ("content-encoding", "zstd")],
            zstd::bulk::compress(request(&[agent().in_run(2)]).as_bytes(), 1).unwrap(),
        ),
    ] {
        assert_eq!(
            server.post(path, headers, body).status,
            200,
            "{path} {headers:?}"
        );
    }
    let unsized_body =
        ureq::SendBody::from_owned_reader(std::io::Cursor::new(request(&[agent().in_run(3)])));
    assert_eq!(
        Reply::of(
            client()
                .post(format!("{}/v1/traces", server.url))
                .header(JSON.0, JSON.1)
                .send(unsized_body)
        )
        .status,
        200
    );
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["3"]);
    assert_eq!(server.get("/healthz").status, 200);
}

#[test]
fn a_batch_sent_twice_or_twice_at_once_changes_no_row() {
    let (folder, capture) = (Folder::new(), Capture::named("refund/google-adk"));
    let server = folder.serve();
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| capture.post(&server))));
    let (once, stored) = (
        folder.dump(),
        folder.run(&["maintain", "--json"]).json()["records"]["stored"].clone(),
    );
    let observed = &capture.expected["observed"];
    assert_eq!(
        stored,
        observed["spans"].as_u64().unwrap() + observed["log_records"].as_u64().unwrap()
    );

    capture.post(&server);
    assert_eq!(folder.dump(), once);
    let maintained = folder.run(&["maintain", "--json"]).json();
    assert_eq!(
        (
            &maintained["settled"]["runs"],
            &maintained["records"]["stored"]
        ),
        (&json!(0), &stored)
    );
}

#[test]
fn a_large_image_and_a_repeated_history_are_stored_about_once() {
    let mut state = 1_u64;
    let noise = std::iter::repeat_with(|| {
        state = state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (state >> 56) as u8
    });
    let image = BASE64_STANDARD.encode(noise.take(3_750_000).collect::<Vec<_>>());
    let mut history =
        vec![json!({ "role": "user", "parts": [{ "type": "blob", "content": image }] })];
    let folder = Folder::new();
    let server = folder.serve();
    for turn in 2..6 {
        history.push(json!({ "role": "user", "parts": [{ "type": "text", "content": format!("turn {turn}") }] }));
        server.send(&[chat(turn, json!({ "gen_ai.input.messages": history }))]);
    }
    folder.run(&["maintain"]).ok();
    let size: u64 = files_under(&folder.path("data"))
        .iter()
        .map(|file| file.metadata().unwrap().len())
        .sum();
    assert!(
        (3_750_000..5_000_000).contains(&size),
        "{size} bytes for four copies of 5 MB"
    );

    drop(server);
    std::fs::remove_dir_all(folder.path("data/payloads")).unwrap();
    assert_eq!(
        items(&folder.runs()[0]["spans"]).len(),
        4,
        "lists and stories never load payloads"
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
    let replies: Vec<_> = std::thread::scope(|scope| {
        let server = &server;
        let senders: Vec<_> = (2..50)
            .map(|run| {
                scope.spawn(move || {
                    server.post("/v1/traces", &[JSON], request(&[agent().in_run(run)]))
                })
            })
            .collect();
        senders
            .into_iter()
            .map(|sender| sender.join().unwrap())
            .collect()
    });
    assert!(
        replies
            .iter()
            .all(|reply| reply.status == 503 && reply.headers["retry-after"] == "1")
    );
    assert!(
        replies
            .iter()
            .any(|reply| reply.text().contains("its queue is full"))
    );

    drop(catalog);
    server.send(&[agent().in_run(99)]);
}

#[test]
fn what_the_specification_allows_at_its_edges_is_accepted() {
    let folder = Folder::new();
    let server = folder.serve();
    let bytes = json!([{ "key": "a", "value": { "bytesValue": "-_8" } }, { "key": "b", "value": { "bytesValue": "+/8=" } }]);
    server.send(&[
        agent(),
        span(2, 1, "odd", json!({}))
            .set("attributes", bytes)
            .set("endTimeUnixNano", u64::MAX.to_string()),
    ]);
    let log = logs(&[json!({ "traceId": RUN, "spanId": "0", "timeUnixNano": "1" })]);
    assert_eq!(server.post("/v1/logs", &[JSON], log).text(), "{}");
    let raw = server
        .get_with(&format!("/api/v1/runs/{RUN}/raw"), &[server.owner()])
        .json();
    assert_eq!(
        raw["spans"][1]["attributes"],
        json!({ "a": "+/8=", "b": "+/8=" })
    );

    let gauge_like_a_span =
        b"\x0a\x22\x12\x20\x12\x1e\x0a\x10process.cpu.load\x12\x08CPU load\x2a\x00";
    assert_eq!(
        server
            .post("/v1/metrics", &[PROTOBUF], gauge_like_a_span)
            .status,
        200
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_bomb_costs_no_more_memory_than_the_limit() {
    let folder = Folder::with_config("[limits]\nbody_mib = 4");
    let (server, mebibyte) = (folder.serve(), vec![0; 1 << 20]);
    let before = server.peak_mib();
    for (coding, member) in [
        ("gzip", gzip(&mebibyte)),
        ("zstd", zstd::encode_all(&*mebibyte, 1).unwrap()),
    ] {
        server
            .post(
                "/v1/traces",
                &[PROTOBUF, ("content-encoding", coding)],
                member.repeat(700),
            )
            .says(413, "4 MiB");
    }
    assert!(
        server.peak_mib() - before < 64,
        "from {before} to {} MiB",
        server.peak_mib()
    );
}

#[test]
fn a_repeated_history_counts_once_toward_the_limit_on_a_run_until_it_is_four_times_that() {
    let folder = Folder::with_config("[limits]\nrun_mib = 1");
    let history = String::from_iter((0..20_000).map(|it| format!("{it} ")));
    let calls = |numbers: std::ops::Range<u64>| {
        Vec::from_iter(numbers.map(|it| chat(it, json!({ "text": history }))))
    };
    let server = folder.import(&calls(2..8)).serve();
    server.send(&calls(8..30));
    server
        .post("/v1/traces", &[JSON], request(&calls(30..50)))
        .says(200, "larger than the limit of 1 MiB");
    let raw = server
        .get_with(&format!("/api/v1/runs/{RUN}/raw"), &[server.owner()])
        .json();
    assert!(
        raw["spans"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["attributes"]["text"])
            .take(28)
            .eq([&history; 28])
    );
}

#[test]
fn copies_that_differ_only_in_their_flags_are_one_span() {
    let folder = Folder::new();
    folder.import(&[agent(), agent().set("flags", 257)]);
    assert_eq!(
        folder.rows("SELECT count(*) FROM gaps WHERE kind = 'differing_copies'"),
        ["0"]
    );
}

#[test]
fn each_of_the_collectors_compressions_is_read() {
    let folder = Folder::new();
    let (server, body) = (folder.serve(), |run| {
        request(&calls(run, &["get_order"])).into_bytes()
    });
    let mut framed = snap::write::FrameEncoder::new(Vec::new());
    let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    framed
        .write_all(&body(1))
        .and(lz4.write_all(&body(2)))
        .and(zlib.write_all(&body(3)))
        .unwrap();
    for (name, compressed) in [
        ("x-snappy-framed", framed.into_inner().unwrap()),
        ("lz4", lz4.finish().unwrap()),
        ("zlib", zlib.finish().unwrap()),
        (
            "snappy",
            snap::raw::Encoder::new().compress_vec(&body(4)).unwrap(),
        ),
    ] {
        server
            .post(
                "/v1/traces",
                &[JSON, ("content-encoding", name)],
                compressed,
            )
            .says(200, "{}");
    }
    assert_eq!(folder.rows("SELECT count(*) FROM actions"), ["4"]);
}
