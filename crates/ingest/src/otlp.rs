//! OTLP requests and responses, in protobuf and JSON.

pub(crate) mod json;

mod protobuf;
mod response;
mod summary;

use std::fmt;

use bytes::Bytes;

pub(crate) use self::protobuf::signal_of;
pub use self::response::{failure, partial_success, success};
pub use self::summary::Summary;
use crate::{Batch, Rejection};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Traces,
    Logs,
    /// Accepted and discarded, because some instrumentations send them unasked.
    Metrics,
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Traces => "traces",
            Self::Logs => "logs",
            Self::Metrics => "metrics",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Protobuf,
    Json,
}

/// Why a whole request was refused. None of these quotes the request.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it is not an OTLP protobuf message")]
    Protobuf,
    #[error("it is not valid JSON: {0}")]
    Json(String),
    #[error("`{0}` is not {1}")]
    Shape(&'static str, &'static str),
    #[error("it holds {found}, which go to /v1/{found} and not /v1/{expected}")]
    WrongSignal { expected: Signal, found: Signal },
}

/// Adds a request's records to `batch`. If it cannot be read, `batch` gets a loss for each run that is named in it.
pub fn decode(
    signal: Signal,
    encoding: Encoding,
    body: Bytes,
    batch: &mut Batch,
) -> Result<(), DecodeError> {
    let decoded = match encoding {
        Encoding::Protobuf => protobuf::decode(signal, body.clone(), batch),
        Encoding::Json => json::decode(signal, &body, batch),
    };
    if let Err(error) = &decoded {
        let held = if let DecodeError::WrongSignal { found, .. } = error {
            *found
        } else {
            signal
        };
        batch.refuse_body(Rejection::BodyUnreadable, held, &body[..]);
    }
    decoded
}

/// A batch of one log record, given as OTLP's JSON has it.
pub fn batch_of(log: &serde_json::Value, limits: crate::Limits) -> Result<Batch, DecodeError> {
    let request =
        serde_json::json!({ "resourceLogs": [{ "scopeLogs": [{ "logRecords": [log] }] }] });
    let mut batch = Batch::new(limits);
    decode(
        Signal::Logs,
        Encoding::Json,
        request.to_string().into(),
        &mut batch,
    )
    .map(|()| batch)
}
