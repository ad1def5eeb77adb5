//! Encodes batches as the bodies of OTLP protobuf requests.

use std::time::SystemTime;

use opentelemetry::KeyValue;
use opentelemetry::trace::{SpanId, TraceId};
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, LogsData, ResourceLogs, ScopeLogs};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, TracesData};
use opentelemetry_proto::transform::common::tonic::{Attributes, ResourceAttributesWithSchema};
use opentelemetry_sdk::trace::IdGenerator;
use prost::Message;
use untaken_vocabulary::{ClosedSet, SCHEMA_VERSION, SpanKind, attribute, payload};

use super::ids::UlidGenerator;
use super::item::{ExportItem, PayloadRecord};
use super::queue::{Loss, Losses};

/// Each `encode_` method returns `None` if there is nothing to put in a request.
pub(super) struct Encoder {
    resource: Resource,
    scope: InstrumentationScope,
}

impl Encoder {
    pub(super) fn new(resource: &opentelemetry_sdk::Resource) -> Self {
        let Attributes(attributes) = ResourceAttributesWithSchema::from(resource).attributes;
        Self {
            resource: Resource {
                attributes,
                ..Resource::default()
            },
            scope: InstrumentationScope {
                name: payload::SCOPE.into(),
                version: env!("CARGO_PKG_VERSION").into(),
                ..InstrumentationScope::default()
            },
        }
    }

    /// Moves the payloads out of `batch` and into a request for logs.
    pub(super) fn encode_payloads(&self, batch: &mut [ExportItem]) -> Option<Vec<u8>> {
        let mut log_records = Vec::new();
        for item in batch {
            if let Some(payload) = item.payload.take() {
                log_records.push(log_record(item, payload));
            }
        }
        self.encode_logs_request(log_records)
    }

    /// Moves the spans out of `batch` and into a request for traces.
    pub(super) fn encode_spans(&self, batch: &mut [ExportItem]) -> Option<Vec<u8>> {
        let mut spans = Vec::new();
        for item in batch {
            if let Some(span) = item.span.take() {
                spans.push(Span::from(span));
            }
        }
        self.encode_traces_request(spans)
    }

    /// Makes a request for traces that has one span of kind `loss` for each run.
    pub(super) fn encode_losses(&self, losses: &Losses) -> Option<Vec<u8>> {
        let now = unix_nanos(SystemTime::now());
        let mut spans = Vec::with_capacity(losses.len());
        for (&trace_id, loss) in losses {
            spans.push(loss_span(trace_id, loss, now));
        }
        self.encode_traces_request(spans)
    }

    fn encode_logs_request(&self, log_records: Vec<LogRecord>) -> Option<Vec<u8>> {
        if log_records.is_empty() {
            return None;
        }
        let scope_logs = ScopeLogs {
            scope: Some(self.scope.clone()),
            log_records,
            ..ScopeLogs::default()
        };
        let resource_logs = ResourceLogs {
            resource: Some(self.resource.clone()),
            scope_logs: vec![scope_logs],
            ..ResourceLogs::default()
        };
        let request = LogsData {
            resource_logs: vec![resource_logs],
        };
        Some(request.encode_to_vec())
    }

    fn encode_traces_request(&self, spans: Vec<Span>) -> Option<Vec<u8>> {
        if spans.is_empty() {
            return None;
        }
        let scope_spans = ScopeSpans {
            scope: Some(self.scope.clone()),
            spans,
            ..ScopeSpans::default()
        };
        let resource_spans = ResourceSpans {
            resource: Some(self.resource.clone()),
            scope_spans: vec![scope_spans],
            ..ResourceSpans::default()
        };
        let request = TracesData {
            resource_spans: vec![resource_spans],
        };
        Some(request.encode_to_vec())
    }
}

fn log_record(item: &ExportItem, payload: PayloadRecord) -> LogRecord {
    let key_values = payload
        .attributes
        .into_iter()
        .map(|(name, value)| KeyValue::new(name, value));
    let Attributes(attributes) = Attributes::from(key_values);
    LogRecord {
        time_unix_nano: unix_nanos(payload.time),
        trace_id: item.trace_id.to_bytes().into(),
        span_id: item.span_id.to_bytes().into(),
        event_name: payload.event_name.into(),
        attributes,
        ..LogRecord::default()
    }
}

fn loss_span(mut trace_id: TraceId, loss: &Loss, time_unix_nano: u64) -> Span {
    // The count that many runs share belongs to none of them, so it gets a trace of its own.
    if trace_id == TraceId::INVALID {
        trace_id = UlidGenerator.new_trace_id();
    }
    let parent_span_id = if loss.run_span == SpanId::INVALID {
        Vec::new()
    } else {
        loss.run_span.to_bytes().into()
    };
    let Attributes(attributes) = Attributes::from([
        KeyValue::new(attribute::SCHEMA, i64::from(SCHEMA_VERSION)),
        KeyValue::new(attribute::KIND, SpanKind::Loss.as_str()),
        KeyValue::new(attribute::DROPPED, loss.count as i64),
    ]);
    Span {
        trace_id: trace_id.to_bytes().into(),
        span_id: UlidGenerator.new_span_id().to_bytes().into(),
        parent_span_id,
        name: "dropped spans".into(),
        start_time_unix_nano: time_unix_nano,
        end_time_unix_nano: time_unix_nano,
        attributes,
        ..Span::default()
    }
}

fn unix_nanos(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    since_epoch.unwrap_or_default().as_nanos() as u64
}
