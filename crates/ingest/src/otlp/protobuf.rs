use bytes::Bytes;
use prost::Message;
use untaken_codec::proto::{LogRecord, Metric, Request, Span};
use untaken_model::RunId;

use super::{DecodeError, Signal};
use crate::batch::{Batch, Origin};

pub(super) fn decode(signal: Signal, body: Bytes, batch: &mut Batch) -> Result<(), DecodeError> {
    let request = Request::decode(body).map_err(|_| DecodeError::Protobuf)?;
    if let Some(found) = recognise(&request).filter(|&found| found != signal) {
        return Err(DecodeError::WrongSignal {
            expected: signal,
            found,
        });
    }
    for resource in request.resources {
        for scope in resource.scopes {
            let origin = Origin {
                resource: resource.resource.clone(),
                scope: scope.scope,
            };
            for record in scope.records {
                match signal {
                    Signal::Traces => batch.add_span(&origin, record),
                    Signal::Logs => batch.add_log(&origin, record),
                    Signal::Metrics => {}
                }
            }
        }
    }
    Ok(())
}

/// Which signal a saved request holds.
pub(crate) fn signal_of(body: Bytes) -> Option<Signal> {
    recognise(&Request::decode(body).ok()?)
}

/// A protobuf body does not say what it is, but the three kinds of record clash in their wire types. The verdict is
/// that of the first record which is unmistakably one of them.
fn recognise(request: &Request) -> Option<Signal> {
    let records = || {
        request
            .resources
            .iter()
            .flat_map(|it| &it.scopes)
            .flat_map(|it| &it.records)
            .take(16)
            .cloned()
    };
    let is_span = |record| {
        // A metric's name and description can have the lengths of ids, but ids are not text.
        let has_ids = |it: &Span| {
            RunId::from_bytes(&it.trace_id).is_some()
                && it.span_id.len() == 8
                && !it.trace_id.iter().all(u8::is_ascii_graphic)
        };
        Span::decode(record).is_ok_and(|it| it.start != 0 || has_ids(&it))
    };
    let is_log = |record| {
        LogRecord::decode(record)
            .is_ok_and(|it| it.time != 0 || it.observed_time != 0 || it.trace_id.len() == 16)
    };
    let is_metric =
        |record| Metric::decode(record).is_ok_and(|it| it.name.starts_with(char::is_alphabetic));
    if records().any(is_span) {
        Some(Signal::Traces)
    } else if records().any(is_log) {
        Some(Signal::Logs)
    } else {
        records().any(is_metric).then_some(Signal::Metrics)
    }
}
