//! Forwarding summarised spans to another OTLP backend.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::trace::v1::Span as ReceivedSpan;
use prost::Message;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use untaken_testkit::spans::{RUN, Span, agent, calls, run_id, tool};

use crate::harness::{self, Folder, JSON, Server, TlsFiles, eventually};

struct ReceivedRequest {
    arrived_at: Instant,
    headers: HeaderMap,
    spans: Vec<ReceivedSpan>,
    /// The status with which the backend answered.
    status: StatusCode,
}

#[derive(Default)]
struct BackendState {
    /// While this is true, every request gets a 503.
    is_down: bool,
    /// The answers to the next requests, in order. When none is left, a request gets a 200.
    scripted_answers: Vec<Response>,
    requests: Vec<ReceivedRequest>,
}

impl BackendState {
    fn answer(&mut self, headers: HeaderMap, body: Bytes) -> Response {
        let response = if self.is_down {
            StatusCode::SERVICE_UNAVAILABLE.into_response()
        } else if self.scripted_answers.is_empty() {
            StatusCode::OK.into_response()
        } else {
            self.scripted_answers.remove(0)
        };
        let spans = ExportTraceServiceRequest::decode(body)
            .unwrap()
            .resource_spans
            .into_iter()
            .flat_map(|resource| resource.scope_spans)
            .flat_map(|scope| scope.spans)
            .collect();
        self.requests.push(ReceivedRequest {
            arrived_at: Instant::now(),
            headers,
            spans,
            status: response.status(),
        });
        response
    }
}

/// An OTLP backend in this process, which records each request. It stops when it is dropped.
struct MockBackend {
    endpoint: String,
    state: Arc<Mutex<BackendState>>,
    _runtime: Runtime,
}

impl MockBackend {
    fn start(scripted_answers: Vec<Response>) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(BackendState {
            scripted_answers,
            ..BackendState::default()
        }));

        let handler_state = Arc::clone(&state);
        let handler = async move |headers: HeaderMap, body: Bytes| {
            handler_state.lock().unwrap().answer(headers, body)
        };
        let router = axum::Router::new().route("/v1/traces", axum::routing::post(handler));
        runtime.spawn(axum::serve(listener, router).into_future());
        Self {
            endpoint,
            state,
            _runtime: runtime,
        }
    }

    fn state(&self) -> MutexGuard<'_, BackendState> {
        self.state.lock().unwrap()
    }

    /// A store that forwards to this backend, with the header `x-key: sesame`.
    fn new_forwarding_store(&self) -> Folder {
        Folder::with_config(&format!(
            "[forward]\nendpoint = '{}'\nheaders = {{ x-key = 'sesame' }}",
            self.endpoint
        ))
    }

    /// The spans of every request that got a 200, in the order in which they came.
    fn accepted_spans(&self) -> Vec<ReceivedSpan> {
        self.state()
            .requests
            .iter()
            .filter(|request| request.status == StatusCode::OK)
            .flat_map(|request| request.spans.clone())
            .collect()
    }
}

#[track_caller]
fn wait_for_metric(server: &Server, line: &str) {
    eventually(|| server.get("/metrics").text().contains(line));
}

#[track_caller]
fn wait_until_all_is_forwarded(server: &Server) {
    wait_for_metric(server, "untaken_runs_unforwarded 0");
}

/// Span 2, a tool call with an email address in its arguments.
fn customer_lookup() -> Value {
    tool(
        2,
        "find_customer",
        json!({ "email": "dana@example.com" }),
        json!("ok"),
    )
}

fn describe_span(span: &ReceivedSpan) -> String {
    let trace_id = hex::encode(&span.trace_id);
    let status_code = span.status.as_ref().unwrap().code;
    format!("{trace_id} span {} status {status_code}", span.span_id[7])
}

#[test]
fn each_span_that_is_not_erased_goes_once_despite_an_outage_a_restart_and_a_repeat() {
    let backend = MockBackend::start(Vec::new());
    backend.state().is_down = true;
    let folder = backend.new_forwarding_store();
    folder.import(&[customer_lookup(), agent()]);
    folder.import(&calls(7, &["erased"]));
    folder.run(&["erase", "--yes", &run_id(7)]).ok();

    let server = folder.serve();
    eventually(|| !backend.state().requests.is_empty());
    server
        .get("/metrics")
        .says(200, "untaken_runs_unforwarded 1");
    drop(server);

    backend.state().is_down = false;
    let server = folder.serve();
    wait_until_all_is_forwarded(&server);

    let late_call = tool(3, "late", json!({}), json!("no")).failing("timed out");
    server.send(&[customer_lookup(), late_call]);
    server
        .post("/api/v1/maintain", &[JSON, server.owner()], "{}")
        .says(200, "");
    wait_until_all_is_forwarded(&server);

    let spans = backend.accepted_spans();
    let descriptions: Vec<String> = spans.iter().map(describe_span).collect();
    assert_eq!(
        descriptions,
        [
            format!("{RUN} span 1 status 0"),
            format!("{RUN} span 2 status 0"),
            format!("{RUN} span 3 status 2"),
        ]
    );
    assert!(!format!("{spans:?}").contains("dana@"));
}

/// Forwards a run with [`customer_lookup`] in it, and returns the backend that has accepted it.
fn forward_one_run() -> MockBackend {
    let backend = MockBackend::start(Vec::new());
    let folder = backend.new_forwarding_store();
    folder.import(&[customer_lookup(), agent()]);
    let _server = folder.serve();
    eventually(|| !backend.accepted_spans().is_empty());
    backend
}

#[test]
fn a_forwarded_span_has_summaries_in_place_of_payloads() {
    let spans = forward_one_run().accepted_spans();
    let attributes = format!("{:?}", spans[1].attributes);
    assert!(attributes.contains("find_customer"), "{attributes}");
    assert!(attributes.contains("<email:"), "{attributes}");
    assert!(!format!("{spans:?}").contains("dana@"));
}

#[test]
fn a_forwarded_span_always_has_a_kind() {
    for span in forward_one_run().accepted_spans() {
        assert_ne!(span.kind, 0, "{} has no kind", span.name);
    }
}

#[test]
fn the_configured_headers_are_sent() {
    let backend = forward_one_run();
    for request in &backend.state().requests {
        assert_eq!(request.headers["x-key"], "sesame");
    }
}

/// A store with one run of two spans, and a server that forwards it to `backend`.
fn serve_one_run(backend: &MockBackend) -> (Folder, Server) {
    let folder = backend.new_forwarding_store();
    folder.import(&calls(1, &["get_order"]));
    let server = folder.serve();
    (folder, server)
}

#[test]
fn a_retry_waits_as_long_as_the_backend_asks() {
    let busy = (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "4")]);
    let backend = MockBackend::start(vec![busy.into_response()]);
    let (_folder, server) = serve_one_run(&backend);

    eventually(|| !backend.accepted_spans().is_empty());
    wait_until_all_is_forwarded(&server);

    let requests = &backend.state().requests;
    assert_eq!(requests.len(), 2);
    assert!(requests[1].arrived_at - requests[0].arrived_at >= Duration::from_secs(4));
}

#[test]
fn spans_that_the_backend_rejects_are_counted_as_dropped_and_not_sent_again() {
    let one_span_rejected = ExportTraceServiceResponse {
        partial_success: Some(ExportTracePartialSuccess {
            rejected_spans: 1,
            error_message: "too old".into(),
        }),
    };
    let backend = MockBackend::start(vec![
        one_span_rejected.encode_to_vec().into_response(),
        StatusCode::UNPROCESSABLE_ENTITY.into_response(),
    ]);
    let (folder, server) = serve_one_run(&backend);
    wait_for_metric(&server, "forward_dropped_total 1");

    // The backend refuses the whole of this request, which has two spans.
    server.send(&calls(2, &["get_order"]));
    wait_for_metric(&server, "forward_dropped_total 3");
    wait_until_all_is_forwarded(&server);

    assert_eq!(backend.state().requests.len(), 2);
    assert!(folder.log().contains("too old"));
}

#[test]
fn an_endpoint_that_is_not_an_http_url_is_explained() {
    Folder::with_config("[forward]\nendpoint = 'collector:4317'")
        .run(&["runs"])
        .fails(2, "must be that of OTLP over HTTP");
}

#[test]
fn a_header_that_http_cannot_carry_is_explained() {
    let config = "[forward]\nendpoint = 'http://127.0.0.1:1'\nheaders = { key = \"a\\nb\" }";
    Folder::with_config(config)
        .run(&["runs"])
        .fails(2, "HTTP cannot carry");
}

#[test]
fn forwarding_trusts_a_private_authority() {
    let backend_folder = Folder::new();
    let tls = TlsFiles::create_in(&backend_folder);
    let backend = tls.serve(&backend_folder);
    let folder = Folder::with_config(&format!(
        "[forward]\nendpoint = '{}'\nca_file = '{}'",
        backend.url, tls.certificate
    ));
    folder.import(&calls(1, &["get_order"]));

    let _forwarder = folder.serve();

    eventually(|| backend_folder.rows("SELECT name FROM actions") == ["get_order"]);
}

#[test]
fn the_rust_sdk_trusts_a_private_authority() {
    let folder = Folder::new();
    let tls = TlsFiles::create_in(&folder);
    let server = tls.serve(&folder);
    let script = json!({ "workflow": { "name": "trusting" }, "steps": [] }).to_string();

    let mut command = harness::agent(&["script", &script]);
    server.record(command.env("UNTAKEN_CA_FILE", &tls.certificate));

    assert_eq!(
        folder.rows("SELECT count(*) FROM runs WHERE workflow = 'trusting'"),
        ["1"]
    );
}
