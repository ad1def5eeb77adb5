//! Reads OTLP requests, in protobuf and in JSON, and writes the responses to them.

pub(crate) mod json;
pub(crate) mod json_fields;
pub(crate) mod json_messages;
mod protobuf;
mod response;
mod summary;

use bytes::Bytes;
use serde_json::{Value as Json, json};
use untaken_codec::Rejection;

pub(crate) use self::protobuf::detect_signal;
pub use self::response::{PartialSuccess, failure_body, parse_partial_success, success_body};
pub use self::summary::SummaryRequest;
use crate::batch::Batch;
use crate::limits::Limits;
pub use crate::signal::Signal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Protobuf,
    Json,
}

/// Why a whole request was rejected. The messages never quote the request's content.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it is not an OTLP protobuf message")]
    InvalidProtobuf,
    /// This holds only syntax errors. serde_json's other errors would quote the offending value.
    #[error("it is not valid JSON: {0}")]
    InvalidJson(serde_json::Error),
    #[error("`{0}` is not an object")]
    NotAnObject(&'static str),
    #[error("`{0}` is not an array")]
    NotAnArray(&'static str),
    #[error("it holds {found}, which go to /v1/{found} and not /v1/{expected}")]
    WrongSignal { expected: Signal, found: Signal },
}

/// Adds a request's records to `batch`.
///
/// An invalid record is not an error: it is counted in the batch's rejections. If the request
/// itself cannot be read, the batch gets a loss for each record whose ids can be found in it.
pub fn decode(
    signal: Signal,
    encoding: Encoding,
    body: Bytes,
    batch: &mut Batch,
) -> Result<(), DecodeError> {
    let result = match encoding {
        Encoding::Protobuf => protobuf::decode(signal, body.clone(), batch),
        Encoding::Json => json::decode(signal, &body, batch),
    };
    if let Err(error) = &result {
        let actual_signal = match error {
            DecodeError::WrongSignal { found, .. } => *found,
            _ => signal,
        };
        batch.add_losses_for_body(Rejection::BodyUnreadable, actual_signal, &body[..]);
    }
    result
}

/// Makes a batch from log records in OTLP's JSON form.
pub fn batch_from_logs(logs: &[Json], limits: Limits) -> Result<Batch, DecodeError> {
    let request = json!({ "resourceLogs": [{ "scopeLogs": [{ "logRecords": logs }] }] });
    let mut batch = Batch::new(limits);
    decode(
        Signal::Logs,
        Encoding::Json,
        request.to_string().into(),
        &mut batch,
    )?;
    Ok(batch)
}
