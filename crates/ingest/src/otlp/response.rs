use prost::Message;
use serde_json::json;

use super::{Encoding, Signal};
use crate::Rejections;

#[derive(Message)]
struct Response {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<CodeAndMessage>,
}

/// A partial success, with its count, and a `google.rpc.Status`, with its code, encode alike.
#[derive(Message)]
struct CodeAndMessage {
    #[prost(int64, tag = "1")]
    code: i64,
    #[prost(string, tag = "2")]
    message: String,
}

/// The body of an `Export*ServiceResponse`.
pub fn success(signal: Signal, encoding: Encoding, rejections: &Rejections) -> Vec<u8> {
    let partial = (rejections.total() > 0).then(|| CodeAndMessage {
        code: rejections.total() as i64,
        message: rejections.to_string(),
    });
    let rejected = if signal == Signal::Logs {
        "rejectedLogRecords"
    } else {
        "rejectedSpans"
    };
    match (encoding, partial) {
        (Encoding::Protobuf, partial_success) => Response { partial_success }.encode_to_vec(),
        (Encoding::Json, None) => b"{}".into(),
        (Encoding::Json, Some(CodeAndMessage { code, message })) => {
            json!({ "partialSuccess": { rejected: code.to_string(), "errorMessage": message } })
                .to_string()
                .into()
        }
    }
}

/// How many records the protobuf answer of another backend says that it rejected, and why.
pub fn partial_success(answer: &[u8]) -> Option<(u64, String)> {
    let CodeAndMessage { code, message } = Response::decode(answer).ok()?.partial_success?;
    Some((code.try_into().ok()?, message))
}

/// The body of a `google.rpc.Status` with this gRPC code.
pub fn failure(encoding: Encoding, code: i32, message: String) -> Vec<u8> {
    match encoding {
        Encoding::Protobuf => CodeAndMessage {
            code: code.into(),
            message,
        }
        .encode_to_vec(),
        Encoding::Json => json!({ "code": code, "message": message })
            .to_string()
            .into(),
    }
}
