//! Reads an OTLP request that is encoded as protobuf.

use bytes::Bytes;
use prost::Message;
use untaken_codec::proto::{LogRecord, Metric, Request, SPAN_ID_BYTES, Span, TRACE_ID_BYTES};
use untaken_model::RunId;

use super::DecodeError;
use crate::batch::{Batch, Origin};
use crate::signal::Signal;

/// How many of a request's records are examined to detect its signal.
const SAMPLED_RECORDS: usize = 16;

pub(super) fn decode(expected: Signal, body: Bytes, batch: &mut Batch) -> Result<(), DecodeError> {
    let request = Request::decode(body).map_err(|_| DecodeError::InvalidProtobuf)?;
    if let Some(found) = signal_of_request(&request)
        && found != expected
    {
        return Err(DecodeError::WrongSignal { expected, found });
    }
    let Some(kind) = expected.record_kind() else {
        return Ok(());
    };

    for resource_records in request.resources {
        for scope_records in resource_records.scopes {
            let origin = Origin {
                resource: resource_records.resource.clone(),
                scope: scope_records.scope,
            };
            for record in scope_records.records {
                batch.add_record(kind, &origin, record);
            }
        }
    }
    Ok(())
}

/// Detects which signal an encoded request holds. Returns `None` if that is not clear.
pub(crate) fn detect_signal(body: Bytes) -> Option<Signal> {
    let request = Request::decode(body).ok()?;
    signal_of_request(&request)
}

/// A protobuf message does not say what it is. However, the three kinds of record use different
/// wire types for the same field numbers, so a record rarely decodes as the wrong kind.
fn signal_of_request(request: &Request) -> Option<Signal> {
    if sampled_records(request).any(is_span) {
        Some(Signal::Traces)
    } else if sampled_records(request).any(is_log) {
        Some(Signal::Logs)
    } else if sampled_records(request).any(is_metric) {
        Some(Signal::Metrics)
    } else {
        None
    }
}

fn sampled_records(request: &Request) -> impl Iterator<Item = Bytes> {
    let scopes = request
        .resources
        .iter()
        .flat_map(|resource| &resource.scopes);
    let records = scopes.flat_map(|scope| &scope.records);
    records.take(SAMPLED_RECORDS).cloned()
}

fn is_span(record: Bytes) -> bool {
    let Ok(span) = Span::decode(record) else {
        return false;
    };
    if span.start != 0 {
        return true;
    }
    // A metric's name and description can happen to have the lengths of ids, but ids are not text.
    RunId::from_bytes(&span.trace_id).is_some()
        && span.span_id.len() == SPAN_ID_BYTES
        && !span.trace_id.iter().all(u8::is_ascii_graphic)
}

fn is_log(record: Bytes) -> bool {
    let Ok(log) = LogRecord::decode(record) else {
        return false;
    };
    log.time != 0 || log.observed_time != 0 || log.trace_id.len() == TRACE_ID_BYTES
}

fn is_metric(record: Bytes) -> bool {
    Metric::decode(record).is_ok_and(|metric| metric.name.starts_with(char::is_alphabetic))
}
