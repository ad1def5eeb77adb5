//! The CPU of a decision and its action, export included, against the same records written by hand.

#![allow(clippy::unwrap_used, reason = "a benchmark")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use opentelemetry::logs::{LogRecord, Logger, LoggerProvider};
use opentelemetry::trace::{Span, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_proto::tonic::collector::{
    logs::v1::ExportLogsServiceRequest, trace::v1::ExportTraceServiceRequest,
};
use opentelemetry_proto::transform::{
    logs::tonic::group_logs_by_resource_and_scope, trace::tonic::group_spans_by_resource_and_scope,
};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::logs::{LogBatch, LogExporter, SdkLogger, SdkLoggerProvider};
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter};
use prost::Message;
use serde_json::{Value, json};
use untaken_sdk::{
    Candidate, Decision, Effect, Failure, Payloads, Policy, Settings, Tool, Workflow,
};

/// Few enough for the stock queue, which drops spans past 2,048.
const STEPS: usize = 500;
const BATCHES: usize = 40;
const ROUNDS: usize = 9;
const POLICY: &str = "version = 'v1'\n[[constraint]]\nname = 'sla'\nreason = 'too_slow'\nfield = 'expected_latency_ms'\nmax = 5000";

/// Answers every request with 200.
fn receiver() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let serve = |stream| {
        let mut stream: BufReader<std::net::TcpStream> = BufReader::new(stream);
        loop {
            let head: Vec<_> = stream
                .by_ref()
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let Some(length) = head
                .iter()
                .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
            else {
                break;
            };
            std::io::copy(&mut stream.by_ref().take(length), &mut std::io::sink()).unwrap();
            stream
                .get_mut()
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
                .unwrap();
        }
    };
    std::thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|stream| _ = std::thread::spawn(move || serve(stream)))
    });
    url
}

/// What the stock OTLP exporter does, over the SDK's HTTP client.
#[derive(Clone, Debug)]
struct Exporter(ureq::Agent, String);

impl Exporter {
    fn post(&self, request: impl Message) -> OTelSdkResult {
        self.0.post(&self.1).send(request.encode_to_vec()).unwrap();
        Ok(())
    }
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.post(ExportTraceServiceRequest {
            resource_spans: group_spans_by_resource_and_scope(batch, &Default::default()),
        })
    }
}

impl LogExporter for Exporter {
    async fn export(&self, batch: LogBatch<'_>) -> OTelSdkResult {
        self.post(ExportLogsServiceRequest {
            resource_logs: group_logs_by_resource_and_scope(&batch, &Default::default()),
        })
    }
}

fn search(arguments: Value) -> Result<Value, Failure> {
    Ok(json!({ "charge_id": "ch_3PqB94zDup", "amount": 149, "query": arguments["query"] }))
}

fn by_sdk(tool: &Tool) {
    let candidates = [
        Candidate::new("query_db")
            .score(0.92)
            .expected_latency_ms(8000),
        Candidate::new("search_kb")
            .score(0.71)
            .expected_latency_ms(300),
    ];
    Decision::new("find", candidates).decide();
    tool.call(json!({ "query": "charged twice" }), search)
        .unwrap();
}

fn by_hand(tracer: &SdkTracer, logger: Option<&SdkLogger>, step: usize) {
    let own = |kind: &'static str| {
        [
            KeyValue::new("untaken.schema", 1),
            KeyValue::new("untaken.kind", kind),
        ]
    };
    let candidates = json!([
        { "name": "query_db", "rank": 1, "score": 0.92, "expected_latency_ms": 8000, "selected": false, "reason": "too_slow",
          "constraint": { "name": "sla", "field": "expected_latency_ms", "max": 5000, "actual": 8000 } },
        { "name": "search_kb", "rank": 2, "score": 0.71, "expected_latency_ms": 300, "selected": true },
    ]);
    let mut decision = tracer
        .span_builder("decide find")
        .with_attributes(own("decision"))
        .start(tracer);
    decision.set_attributes([
        KeyValue::new("untaken.site", format!("bench/find#{step}")),
        KeyValue::new("untaken.decision.name", "find"),
        KeyValue::new("untaken.decision.kind", "tool"),
        KeyValue::new("untaken.decision.picker", "score"),
        KeyValue::new("untaken.policy.version", "v1"),
        KeyValue::new("untaken.iteration", step as i64),
        KeyValue::new("untaken.decision.candidates", candidates.to_string()),
    ]);
    decision.end();
    let _attached = Context::current_with_span(
        tracer
            .span_builder("execute_tool search_kb")
            .with_attributes(own("action"))
            .start(tracer),
    )
    .attach();
    let arguments = json!({ "query": "charged twice" });
    let sent = logger.map(|_| arguments.to_string());
    let upstream = Context::current_with_span(
        tracer
            .span_builder("search_kb")
            .with_attributes(own("upstream"))
            .start(tracer),
    )
    .attach();
    let result = search(arguments).unwrap();
    drop(upstream);
    Context::current().span().set_attributes([
        KeyValue::new("untaken.site", format!("bench/search_kb#{step}")),
        KeyValue::new("gen_ai.operation.name", "execute_tool"),
        KeyValue::new("gen_ai.tool.name", "search_kb"),
        KeyValue::new(
            "gen_ai.tool.call.arguments",
            json!({ "query": format!("<text {}B>", 13) }).to_string(),
        ),
        KeyValue::new("untaken.effect", "read"),
        KeyValue::new(
            "untaken.decision.span",
            decision.span_context().span_id().to_string(),
        ),
        KeyValue::new("untaken.policy.outcome", "allow"),
        KeyValue::new("untaken.policy.version", "v1"),
        KeyValue::new("untaken.result.status", "success"),
    ]);
    if let Some((logger, sent)) = logger.zip(sent) {
        let mut record = logger.create_log_record();
        record.set_event_name("untaken.payload");
        record.add_attributes([
            ("gen_ai.tool.call.arguments", sent),
            ("gen_ai.tool.call.result", result.to_string()),
        ]);
        logger.emit(record);
    }
}

fn cpu(batch: impl Fn()) -> f64 {
    let began = cpu_time::ProcessTime::now();
    (0..BATCHES).for_each(|_| batch());
    began.elapsed().as_secs_f64() * 1e6 / (BATCHES * STEPS) as f64
}

fn main() {
    let url = receiver();
    let _untaken = Settings::default()
        .endpoint(&url)
        .payloads(Payloads::Always)
        .init();
    let (workflow, tool) = (
        Workflow::new("bench").policy(Policy::parse(POLICY).unwrap()),
        Tool::new("search_kb", Effect::Read),
    );
    let exporter = Exporter(
        ureq::Agent::config_builder().proxy(None).build().into(),
        url,
    );
    let spans = SdkTracerProvider::builder()
        .with_batch_exporter(exporter.clone())
        .build();
    let logs = SdkLoggerProvider::builder()
        .with_batch_exporter(exporter)
        .build();
    let (tracer, logger) = (spans.tracer("bench"), logs.logger("bench"));

    let sdk = || {
        let steps = || {
            (0..STEPS).for_each(|_| by_sdk(&tool));
            Ok::<_, Failure>(())
        };
        workflow.run(&(), steps).unwrap();
        assert!(untaken_sdk::flush(Duration::from_secs(60)));
    };
    let hand = |logger| {
        tracer.in_span("bench", |_| {
            (0..STEPS).for_each(|step| by_hand(&tracer, logger, step))
        });
        spans.force_flush().and(logs.force_flush()).unwrap();
    };
    let rounds: Vec<_> = (0..ROUNDS)
        .map(|_| [cpu(sdk), cpu(|| hand(Some(&logger))), cpu(|| hand(None))])
        .collect();
    let median = |figure: &dyn Fn(&[f64; 3]) -> f64| {
        let mut figures: Vec<_> = rounds.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures[ROUNDS / 2]
    };
    println!(
        "SDK: {:.1} µs of CPU for a decision and its action",
        median(&|it| it[0])
    );
    println!(
        "{:.2} times the same spans and payload by hand",
        median(&|it| it[0] / it[1])
    );
    println!("{:.2} times the spans alone", median(&|it| it[0] / it[2]));
}
