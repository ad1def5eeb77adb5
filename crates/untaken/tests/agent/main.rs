//! Agents on the Rust SDK, for the tests in `e2e/sdk.rs` and `e2e/replay.rs`. The SDK is one to a process.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's program")]

mod effects;
mod planted;
mod programs;
#[path = "../../../replay/tests/planted/scenarios.rs"]
#[allow(dead_code, reason = "shared with the benchmark")]
mod scenarios;
mod script;
mod shop;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{BatchSpanProcessor, SpanData, SpanExporter};
use prost::Message;
use untaken_sdk::Settings;

/// The app's own OTLP exporter.
#[derive(Debug)]
struct Backend(String);

impl SpanExporter for Backend {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let request = ExportTraceServiceRequest {
            resource_spans: group_spans_by_resource_and_scope(batch, &Default::default()),
        };
        let post =
            ureq::post(format!("{}/v1/traces", self.0)).content_type("application/x-protobuf");
        post.send(request.encode_to_vec()).unwrap();
        Ok(())
    }
}

fn main() {
    let _untaken = match std::env::var("OTHER_BACKEND") {
        Ok(url) => Settings::default()
            .share_with(BatchSpanProcessor::builder(Backend(url)).build())
            .init(),
        Err(_) => untaken_sdk::init(),
    };
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["script", case] if untaken_sdk::is_replaying() => script::serve(&case.parse().unwrap()),
        ["script", case] => script::play(&case.parse().unwrap(), None),
        ["script", case, token] => script::play(&case.parse().unwrap(), Some(token)),
        ["effects", ref rest @ ..] => effects::main(rest),
        ["planted", row] => planted::main(row),
        ["shop", ref rest @ ..] => shop::main(rest),
        [name] => programs::run(name),
        _ => panic!("no such agent"),
    }
    // At an exit the SDK waits only some seconds, which is too few for thousands of spans on a slow machine.
    assert!(
        std::env::var_os("PATIENT").is_none()
            || untaken_sdk::flush(std::time::Duration::from_secs(120))
    );
}
