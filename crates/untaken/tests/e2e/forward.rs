//! Summarised spans on their way to another backend.

use std::sync::{Arc, Mutex};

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
    let (runtime, backend) = (tokio::runtime::Runtime::new().unwrap(), Arc::<Mutex<Backend>>::default());
    let socket = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let config =
        format!("[forward]\nendpoint = 'http://{}'\nheaders = {{ x-key = 'sesame' }}", socket.local_addr().unwrap());
    let state = backend.clone();
    let receive = async move |headers: HeaderMap, body: bytes::Bytes| {
        let mut backend = state.lock().unwrap();
        if !backend.is_up || headers["x-key"] != "sesame" {
            backend.refused += 1;
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        let resources = ExportTraceServiceRequest::decode(body).unwrap().resource_spans;
        backend.spans.extend(resources.into_iter().flat_map(|it| it.scope_spans).flat_map(|it| it.spans));
        StatusCode::OK
    };
    runtime.spawn(
        axum::serve(socket, axum::Router::new().route("/v1/traces", axum::routing::post(receive))).into_future(),
    );

    let folder = Folder::with_config(&config);
    let lookup = tool(2, "find_customer", json!({ "email": "dana@example.com" }), json!("ok"));
    folder.import(&[lookup.clone(), agent()]).import(&calls(7, &["erased"])).run(&["erase", &run_id(7)]).ok();
    let server = folder.serve();
    until("the backend has refused", || backend.lock().unwrap().refused > 0);
    server.get("/metrics").says(200, "untaken_runs_unforwarded 1");
    drop(server);

    backend.lock().unwrap().is_up = true;
    let server = folder.serve();
    let all_has_gone =
        || until("all has gone", || server.get("/metrics").text().contains("untaken_runs_unforwarded 0"));
    all_has_gone();
    server.send(&[lookup, tool(3, "late", json!({}), json!("no")).failing("timed out")]);
    server.post("/api/v1/maintain", &[JSON], "{}").says(200, "");
    all_has_gone();

    let spans = &backend.lock().unwrap().spans;
    let seen = |it: &Received| (hex::encode(&it.trace_id), it.span_id[7], it.status.as_ref().unwrap().code);
    assert_eq!(Vec::from_iter(spans.iter().map(seen)), [(RUN.into(), 1, 0), (RUN.into(), 2, 0), (RUN.into(), 3, 2)]);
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
    Folder::with_config("[forward]\nendpoint = 'http://127.0.0.1:1'\nheaders = { key = \"a\\nb\" }")
        .run(&["runs"])
        .fails(2, "HTTP cannot carry");
}
