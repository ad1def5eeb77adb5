//! Batches as OTLP protobuf.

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

use super::Ulids;
use super::queue::{Item, Losses};

pub(super) struct Encoder {
    resource: Resource,
    scope: InstrumentationScope,
}

impl Encoder {
    pub(super) fn new(resource: &opentelemetry_sdk::Resource) -> Self {
        let attributes = ResourceAttributesWithSchema::from(resource).attributes.0;
        let (name, version) = (payload::SCOPE.into(), env!("CARGO_PKG_VERSION").into());
        Self {
            resource: Resource {
                attributes,
                ..Resource::default()
            },
            scope: InstrumentationScope {
                name,
                version,
                ..InstrumentationScope::default()
            },
        }
    }

    /// Takes the batch's payloads. `None` if it has none.
    pub(super) fn logs(&self, batch: &mut [Item]) -> Option<Vec<u8>> {
        let records = batch.iter_mut().filter_map(|item| {
            let payload = item.payload.take()?;
            Some(LogRecord {
                time_unix_nano: nanoseconds(payload.time),
                trace_id: item.run.to_bytes().into(),
                span_id: item.id.to_bytes().into(),
                event_name: payload.event.into(),
                attributes: Attributes::from(
                    payload
                        .attributes
                        .into_iter()
                        .map(|(k, v)| KeyValue::new(k, v)),
                )
                .0,
                ..LogRecord::default()
            })
        });
        let log_records = Some(Vec::from_iter(records)).filter(|records| !records.is_empty())?;
        let scope_logs = vec![ScopeLogs {
            scope: Some(self.scope.clone()),
            log_records,
            ..ScopeLogs::default()
        }];
        let logs = ResourceLogs {
            resource: Some(self.resource.clone()),
            scope_logs,
            ..ResourceLogs::default()
        };
        Some(
            LogsData {
                resource_logs: vec![logs],
            }
            .encode_to_vec(),
        )
    }

    /// Takes the batch's spans. `None` if it has none.
    pub(super) fn spans(&self, batch: &mut [Item]) -> Option<Vec<u8>> {
        self.request(
            batch
                .iter_mut()
                .filter_map(|item| item.span.take())
                .map(Span::from)
                .collect(),
        )
    }

    pub(super) fn losses(&self, losses: &Losses) -> Option<Vec<u8>> {
        let now = nanoseconds(SystemTime::now());
        let spans = losses.iter().map(|(&run, &(parent, count))| Span {
            trace_id: if run == TraceId::INVALID {
                Ulids.new_trace_id()
            } else {
                run
            }
            .to_bytes()
            .into(),
            span_id: Ulids.new_span_id().to_bytes().into(),
            parent_span_id: if parent == SpanId::INVALID {
                Vec::new()
            } else {
                parent.to_bytes().into()
            },
            name: "dropped spans".into(),
            start_time_unix_nano: now,
            end_time_unix_nano: now,
            attributes: Attributes::from([
                KeyValue::new(attribute::SCHEMA, i64::from(SCHEMA_VERSION)),
                KeyValue::new(attribute::KIND, SpanKind::Loss.as_str()),
                KeyValue::new(attribute::DROPPED, count as i64),
            ])
            .0,
            ..Span::default()
        });
        self.request(spans.collect())
    }

    fn request(&self, spans: Vec<Span>) -> Option<Vec<u8>> {
        spans.first()?;
        let scope_spans = vec![ScopeSpans {
            scope: Some(self.scope.clone()),
            spans,
            ..ScopeSpans::default()
        }];
        let spans = ResourceSpans {
            resource: Some(self.resource.clone()),
            scope_spans,
            ..ResourceSpans::default()
        };
        Some(
            TracesData {
                resource_spans: vec![spans],
            }
            .encode_to_vec(),
        )
    }
}

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_nanos() as u64
}
