//! Measures the CPU time of one decision and its action, including their export. It compares the
//! SDK with code that writes the same records by hand through OpenTelemetry.

#![allow(clippy::unwrap_used, reason = "a benchmark")]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use opentelemetry::logs::{LogRecord, Logger, LoggerProvider};
use opentelemetry::trace::{Span, SpanId, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::transform::logs::tonic::group_logs_by_resource_and_scope;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::logs::{LogBatch, LogExporter, SdkLogger, SdkLoggerProvider};
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter};
use prost::Message;
use serde_json::{Value, json};
use untaken_sdk::{
    Candidate, Decision, Effect, Failure, Payloads, Policy, Settings, Tool, Workflow,
};

/// A step makes three spans, and OpenTelemetry's stock queue drops spans once it holds 2,048.
const STEPS_PER_RUN: usize = 500;
const RUNS_PER_MEASUREMENT: usize = 40;
const ROUNDS: usize = 9;

const QUERY: &str = "charged twice";
const POLICY: &str = "
version = 'v1'

[[constraint]]
name = 'sla'
reason = 'too_slow'
field = 'expected_latency_ms'
max = 5000
";

/// The microseconds of CPU time for one step, recorded in each of three ways.
struct Round {
    sdk: f64,
    manual_with_payloads: f64,
    manual_spans_only: f64,
}

fn main() {
    let url = start_receiver();
    let _untaken = Settings::default()
        .endpoint(&url)
        .payloads(Payloads::Always)
        .init();
    let workflow = Workflow::new("bench").policy(Policy::parse(POLICY).unwrap());
    let tool = Tool::new("search_kb", Effect::Read);
    let manual = ManualRecorder::new(url);

    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push(Round {
            sdk: cpu_micros_per_step(|| record_run_with_sdk(&workflow, &tool)),
            manual_with_payloads: cpu_micros_per_step(|| manual.record_run(Payloads::Always)),
            manual_spans_only: cpu_micros_per_step(|| manual.record_run(Payloads::Off)),
        });
    }

    let sdk_micros = median(&rounds, |round| round.sdk);
    let ratio_with_payloads = median(&rounds, |round| round.sdk / round.manual_with_payloads);
    let ratio_spans_only = median(&rounds, |round| round.sdk / round.manual_spans_only);
    println!("SDK: {sdk_micros:.1} µs of CPU for a decision and its action");
    println!("{ratio_with_payloads:.2} times the same spans and payload by hand");
    println!("{ratio_spans_only:.2} times the spans alone");
}

fn cpu_micros_per_step(record_run: impl Fn()) -> f64 {
    let start = cpu_time::ProcessTime::now();
    for _ in 0..RUNS_PER_MEASUREMENT {
        record_run();
    }
    let micros = start.elapsed().as_secs_f64() * 1e6;
    micros / (RUNS_PER_MEASUREMENT * STEPS_PER_RUN) as f64
}

fn median(rounds: &[Round], measure: impl Fn(&Round) -> f64) -> f64 {
    let mut values: Vec<f64> = rounds.iter().map(measure).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The tool's own code, which is the same however the call is recorded.
fn search(arguments: Value) -> Result<Value, Failure> {
    Ok(json!({ "charge_id": "ch_3PqB94zDup", "amount": 149, "query": arguments["query"] }))
}

fn record_run_with_sdk(workflow: &Workflow, tool: &Tool) {
    let result = workflow.run(&(), || {
        for _ in 0..STEPS_PER_RUN {
            record_step_with_sdk(tool);
        }
        Ok::<_, Failure>(())
    });
    result.unwrap();
    assert!(untaken_sdk::flush(Duration::from_secs(60)));
}

fn record_step_with_sdk(tool: &Tool) {
    let candidates = [
        Candidate::new("query_db")
            .score(0.92)
            .expected_latency_ms(8000),
        Candidate::new("search_kb")
            .score(0.71)
            .expected_latency_ms(300),
    ];
    Decision::new("find", candidates).decide();
    tool.call(json!({ "query": QUERY }), search).unwrap();
}

/// Writes the same records as the SDK, using OpenTelemetry's own API and batch processors.
struct ManualRecorder {
    tracer_provider: SdkTracerProvider,
    logger_provider: SdkLoggerProvider,
    tracer: SdkTracer,
    logger: SdkLogger,
}

impl ManualRecorder {
    fn new(url: String) -> Self {
        let client = ureq::Agent::config_builder().proxy(None).build().into();
        let exporter = OtlpExporter { client, url };
        let tracer_provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter.clone())
            .build();
        let logger_provider = SdkLoggerProvider::builder()
            .with_batch_exporter(exporter)
            .build();
        Self {
            tracer: tracer_provider.tracer("bench"),
            logger: logger_provider.logger("bench"),
            tracer_provider,
            logger_provider,
        }
    }

    fn record_run(&self, payloads: Payloads) {
        self.tracer.in_span("bench", |_| {
            for step in 0..STEPS_PER_RUN {
                let decision_span = self.record_decision(step);
                self.record_action(step, decision_span, payloads);
            }
        });
        self.tracer_provider.force_flush().unwrap();
        self.logger_provider.force_flush().unwrap();
    }

    fn record_decision(&self, step: usize) -> SpanId {
        let candidates = json!([
            {
                "name": "query_db",
                "rank": 1,
                "score": 0.92,
                "expected_latency_ms": 8000,
                "selected": false,
                "reason": "too_slow",
                "constraint": {
                    "name": "sla",
                    "field": "expected_latency_ms",
                    "max": 5000,
                    "actual": 8000,
                },
            },
            {
                "name": "search_kb",
                "rank": 2,
                "score": 0.71,
                "expected_latency_ms": 300,
                "selected": true,
            },
        ]);
        let mut span = self.start_span("decide find", "decision");
        span.set_attributes([
            KeyValue::new("untaken.site", format!("bench/find#{step}")),
            KeyValue::new("untaken.decision.name", "find"),
            KeyValue::new("untaken.decision.kind", "tool"),
            KeyValue::new("untaken.decision.picker", "score"),
            KeyValue::new("untaken.policy.version", "v1"),
            KeyValue::new("untaken.iteration", step as i64),
            KeyValue::new("untaken.decision.candidates", candidates.to_string()),
        ]);
        span.end();
        span.span_context().span_id()
    }

    fn record_action(&self, step: usize, decision_span: SpanId, payloads: Payloads) {
        let action_span = self.start_span("execute_tool search_kb", "action");
        let _in_action = Context::current_with_span(action_span).attach();
        let arguments = json!({ "query": QUERY });
        let arguments_for_payload = match payloads {
            Payloads::Off => None,
            _ => Some(arguments.to_string()),
        };

        let upstream_span = self.start_span("search_kb", "upstream");
        let in_upstream = Context::current_with_span(upstream_span).attach();
        let result = search(arguments).unwrap();
        drop(in_upstream);

        let redacted_arguments = json!({ "query": format!("<text {}B>", QUERY.len()) });
        Context::current().span().set_attributes([
            KeyValue::new("untaken.site", format!("bench/search_kb#{step}")),
            KeyValue::new("gen_ai.operation.name", "execute_tool"),
            KeyValue::new("gen_ai.tool.name", "search_kb"),
            KeyValue::new("gen_ai.tool.call.arguments", redacted_arguments.to_string()),
            KeyValue::new("untaken.effect", "read"),
            KeyValue::new("untaken.decision.span", decision_span.to_string()),
            KeyValue::new("untaken.policy.outcome", "allow"),
            KeyValue::new("untaken.policy.version", "v1"),
            KeyValue::new("untaken.result.status", "success"),
        ]);
        if let Some(arguments) = arguments_for_payload {
            let mut record = self.logger.create_log_record();
            record.set_event_name("untaken.payload");
            record.add_attributes([
                ("gen_ai.tool.call.arguments", arguments),
                ("gen_ai.tool.call.result", result.to_string()),
            ]);
            self.logger.emit(record);
        }
    }

    fn start_span(&self, name: &'static str, kind: &'static str) -> opentelemetry_sdk::trace::Span {
        self.tracer
            .span_builder(name)
            .with_attributes([
                KeyValue::new("untaken.schema", 1),
                KeyValue::new("untaken.kind", kind),
            ])
            .start(&self.tracer)
    }
}

/// Does what the stock OTLP exporter does, but with the HTTP client that the SDK uses.
#[derive(Clone, Debug)]
struct OtlpExporter {
    client: ureq::Agent,
    url: String,
}

impl OtlpExporter {
    fn post(&self, request: impl Message) -> OTelSdkResult {
        let body = request.encode_to_vec();
        self.client.post(&self.url).send(body).unwrap();
        Ok(())
    }
}

impl SpanExporter for OtlpExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.post(ExportTraceServiceRequest {
            resource_spans: group_spans_by_resource_and_scope(batch, &Default::default()),
        })
    }
}

impl LogExporter for OtlpExporter {
    async fn export(&self, batch: LogBatch<'_>) -> OTelSdkResult {
        self.post(ExportLogsServiceRequest {
            resource_logs: group_logs_by_resource_and_scope(&batch, &Default::default()),
        })
    }
}

/// Starts an HTTP server that answers every request with 200, and returns its URL.
fn start_receiver() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || serve_connection(stream));
        }
    });
    url
}

fn serve_connection(stream: TcpStream) {
    let mut stream = BufReader::new(stream);
    while let Some(content_length) = read_request_head(&mut stream) {
        let mut body = stream.by_ref().take(content_length);
        io::copy(&mut body, &mut io::sink()).unwrap();
        let response = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";
        stream.get_mut().write_all(response).unwrap();
    }
}

/// Reads up to the start of a request's body, and returns the body's length. Returns `None` once
/// the client has closed the connection.
fn read_request_head(stream: &mut impl BufRead) -> Option<u64> {
    let mut content_length = None;
    for line in stream.lines() {
        let line = line.ok()?;
        if line.is_empty() {
            break;
        }
        if let Some(value) = line.strip_prefix("content-length: ") {
            content_length = value.parse().ok();
        }
    }
    content_length
}
