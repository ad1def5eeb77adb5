//! Summarised spans on their way to another backend.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span as Received;
use prost::Message;
use serde_json::json;

use crate::fleet::until;
use crate::harness::{Folder, JSON};
use crate::spans::*;

#[derive(Default)]
struct Backend {
    is_up: bool,
    refused: usize,
    spans: Vec<Received>,
}

#[test]
fn each_span_goes_once_with_summaries_and_outlasts_an_outage_and_a_restart() {
    let (runtime, backend) = (
        tokio::runtime::Runtime::new().unwrap(),
        Arc::<Mutex<Backend>>::default(),
    );
    let socket = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let config = format!(
        "[forward]\nendpoint = 'http://{}'\nheaders = {{ x-key = 'sesame' }}",
        socket.local_addr().unwrap()
    );
    let state = backend.clone();
    let receive = async move |headers: HeaderMap, body: bytes::Bytes| {
        let mut backend = state.lock().unwrap();
        if !backend.is_up || headers["x-key"] != "sesame" {
            backend.refused += 1;
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        let resources = ExportTraceServiceRequest::decode(body)
            .unwrap()
            .resource_spans;
        backend.spans.extend(
            resources
                .into_iter()
                .flat_map(|it| it.scope_spans)
                .flat_map(|it| it.spans),
        );
        StatusCode::OK
    };
    runtime.spawn(
        axum::serve(
            socket,
            axum::Router::new().route("/v1/traces", axum::routing::post(receive)),
        )
        .into_future(),
    );

    let folder = Folder::with_config(&config);
    let lookup = tool(
        2,
        "find_customer",
        json!({ "email": "dana@example.com" }),
        json!("ok"),
    );
    folder
        .import(&[lookup.clone(), agent()])
        .import(&calls(7, &["erased"]))
        .run(&["erase", "--yes", &run_id(7)])
        .ok();
    let server = folder.serve();
    until("the backend has refused", || {
        backend.lock().unwrap().refused > 0
    });
    server
        .get("/metrics")
        .says(200, "untaken_runs_unforwarded 1");
    drop(server);

    backend.lock().unwrap().is_up = true;
    let server = folder.serve();
    let all_has_gone = || {
        until("all has gone", || {
            server
                .get("/metrics")
                .text()
                .contains("untaken_runs_unforwarded 0")
        })
    };
    all_has_gone();
    server.send(&[
        lookup,
        tool(3, "late", json!({}), json!("no")).failing("timed out"),
    ]);
    server
        .post("/api/v1/maintain", &[JSON, server.owner()], "{}")
        .says(200, "");
    all_has_gone();

    let spans = &backend.lock().unwrap().spans;
    let seen = |it: &Received| {
        (
            hex::encode(&it.trace_id),
            it.span_id[7],
            it.status.as_ref().unwrap().code,
        )
    };
    assert_eq!(
        Vec::from_iter(spans.iter().map(seen)),
        [(RUN.into(), 1, 0), (RUN.into(), 2, 0), (RUN.into(), 3, 2)]
    );
    let attributes = format!("{:?}", spans[1].attributes);
    assert!(
        attributes.contains("find_customer")
            && attributes.contains("<email:")
            && !format!("{spans:?}").contains("dana@")
    );
}

#[test]
fn a_mistaken_section_is_explained() {
    Folder::with_config("[forward]\nendpoint = 'collector:4317'")
        .run(&["runs"])
        .fails(2, "must be that of OTLP over HTTP");
    Folder::with_config(
        "[forward]\nendpoint = 'http://127.0.0.1:1'\nheaders = { key = \"a\\nb\" }",
    )
    .run(&["runs"])
    .fails(2, "HTTP cannot carry");
}

/// A backend that gives these answers in turn, and notes when each request came and what kinds of span it had.
fn scripted(answers: Vec<axum::response::Response>) -> (tokio::runtime::Runtime, String, Requests) {
    let (runtime, requests) = (tokio::runtime::Runtime::new().unwrap(), Requests::default());
    let socket = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let config = format!(
        "[forward]\nendpoint = 'http://{}'",
        socket.local_addr().unwrap()
    );
    let (noted, answers) = (requests.clone(), Arc::new(Mutex::new(answers.into_iter())));
    let receive = async move |body: bytes::Bytes| {
        let resources = ExportTraceServiceRequest::decode(body)
            .unwrap()
            .resource_spans;
        let spans = resources
            .into_iter()
            .flat_map(|it| it.scope_spans)
            .flat_map(|it| it.spans);
        noted
            .lock()
            .unwrap()
            .push((Instant::now(), spans.map(|span| span.kind).collect()));
        answers.lock().unwrap().next().unwrap()
    };
    runtime.spawn(axum::serve(socket, axum::Router::new().fallback(receive)).into_future());
    (runtime, config, requests)
}

type Requests = Arc<Mutex<Vec<(Instant, Vec<i32>)>>>;

#[test]
fn a_backends_answer_is_heeded_as_otlp_asks() {
    use axum::response::IntoResponse;
    use opentelemetry_proto::tonic::collector::trace::v1::{
        ExportTracePartialSuccess, ExportTraceServiceResponse,
    };

    let partial_success = Some(ExportTracePartialSuccess {
        rejected_spans: 1,
        error_message: "too old".into(),
    });
    let (_runtime, config, requests) = scripted(vec![
        (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "4")]).into_response(),
        ExportTraceServiceResponse { partial_success }
            .encode_to_vec()
            .into_response(),
        StatusCode::UNPROCESSABLE_ENTITY.into_response(),
    ]);
    let folder = Folder::with_config(&config);
    let server = folder.import(&calls(1, &["get_order"])).serve();
    let has_dropped = |spans: u32| {
        server
            .get("/metrics")
            .text()
            .contains(&format!("forward_dropped_total {spans}"))
    };
    until("the rejected span is counted", || has_dropped(1));
    server.send(&calls(2, &["get_order"]));
    until("the refused request is counted", || has_dropped(3));
    until("nothing waits", || {
        server
            .get("/metrics")
            .text()
            .contains("untaken_runs_unforwarded 0")
    });

    let requests = requests.lock().unwrap();
    assert!(requests.len() == 3 && requests[1].0 - requests[0].0 >= Duration::from_secs(4));
    assert!(!requests[0].1.contains(&0), "a span has no kind");
    assert!(folder.log().contains("too old"));
}

#[test]
fn forwarding_and_the_rust_sdk_trust_a_private_authority() {
    let (backend, made) = (
        Folder::new(),
        rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap(),
    );
    let (certificate, key) = (
        backend.write("cert.pem", made.cert.pem()),
        backend.write("key.pem", made.signing_key.serialize_pem()),
    );
    let server = backend.serve_with(&[
        "--listen",
        "127.0.0.1:0",
        "--tls-cert",
        &certificate,
        "--tls-key",
        &key,
    ]);

    let folder = Folder::with_config(&format!(
        "[forward]\nendpoint = '{}'\nca_file = '{certificate}'",
        server.url
    ));
    let _forwarder = folder.import(&calls(1, &["get_order"])).serve();
    until("the run has arrived", || {
        backend.rows("SELECT name FROM actions") == ["get_order"]
    });

    let script = json!({ "workflow": { "name": "trusting" }, "steps": [] }).to_string();
    server.record(crate::harness::agent(&["script", &script]).env("UNTAKEN_CA_FILE", &certificate));
    assert_eq!(
        backend.rows("SELECT count(*) FROM runs WHERE workflow = 'trusting'"),
        ["1"]
    );
}
