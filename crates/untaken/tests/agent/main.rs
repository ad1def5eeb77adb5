//! Agents written with the Rust SDK, which the end-to-end tests start as child processes. They
//! cannot run inside the tests, because the SDK can be set up only once in a process.
//!
//! The first argument selects the agent. Two environment variables apply to all of them:
//!
//! - `OTHER_BACKEND` is the URL of a second backend, to which the app exports the same spans.
//! - `PATIENT` makes the process wait up to two minutes for its spans to be delivered.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's program")]

mod call_log;
mod effects;
mod planted;
mod programs;
#[path = "../../../replay/tests/planted/scenarios.rs"]
#[allow(dead_code, reason = "shared with the benchmark")]
mod scenarios;
mod script;
mod shop;

use std::time::Duration;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{BatchSpanProcessor, SpanData, SpanExporter};
use prost::Message;
use untaken_sdk::{Guard, Settings};

fn main() {
    let _untaken = init_sdk();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match arguments.as_slice() {
        ["script", case] => script::main(case, None),
        ["script", case, resume_token] => script::main(case, Some(resume_token)),
        ["effects", effects @ ..] => effects::main(effects),
        ["planted", scenario] => planted::main(scenario),
        ["shop", quirks @ ..] => shop::main(quirks),
        [program] => programs::main(program),
        _ => panic!("no such agent"),
    }
    // At exit the SDK waits only a few seconds. A slow machine needs longer for thousands of spans.
    if std::env::var_os("PATIENT").is_some() {
        assert!(untaken_sdk::flush(Duration::from_secs(120)));
    }
}

fn init_sdk() -> Guard {
    let Ok(url) = std::env::var("OTHER_BACKEND") else {
        return untaken_sdk::init();
    };
    let processor = BatchSpanProcessor::builder(AppExporter { url }).build();
    Settings::default().share_with(processor).init()
}

/// The app's own OTLP exporter.
#[derive(Debug)]
struct AppExporter {
    url: String,
}

impl SpanExporter for AppExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let request = ExportTraceServiceRequest {
            resource_spans: group_spans_by_resource_and_scope(batch, &Default::default()),
        };
        ureq::post(format!("{}/v1/traces", self.url))
            .content_type("application/x-protobuf")
            .send(request.encode_to_vec())
            .unwrap();
        Ok(())
    }
}
