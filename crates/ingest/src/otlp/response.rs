//! The bodies of OTLP responses.

use prost::Message;
use serde_json::json;

use super::Encoding;
use crate::rejection_counts::RejectionCounts;
use crate::signal::Signal;

/// OTLP's `ExportTraceServiceResponse`. The responses for the other signals are encoded alike.
#[derive(Message)]
struct ExportResponse {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<ExportPartialSuccess>,
}

#[derive(Message)]
struct ExportPartialSuccess {
    #[prost(int64, tag = "1")]
    rejected_count: i64,
    #[prost(string, tag = "2")]
    error_message: String,
}

/// `google.rpc.Status`.
#[derive(Message)]
struct RpcStatus {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
}

/// What a backend says about the records that it rejected from a request that it accepted.
#[derive(Default)]
pub struct PartialSuccess {
    pub rejected_count: u64,
    pub message: String,
}

/// The body of the response to an accepted request. It reports any records that were rejected.
pub fn success_body(signal: Signal, encoding: Encoding, rejections: &RejectionCounts) -> Vec<u8> {
    let partial_success = match rejections.total() {
        0 => None,
        rejected_count => Some(ExportPartialSuccess {
            rejected_count: rejected_count as i64,
            error_message: rejections.to_string(),
        }),
    };
    match encoding {
        Encoding::Protobuf => ExportResponse { partial_success }.encode_to_vec(),
        Encoding::Json => success_json(signal, partial_success).into(),
    }
}

fn success_json(signal: Signal, partial_success: Option<ExportPartialSuccess>) -> String {
    let Some(partial_success) = partial_success else {
        return "{}".into();
    };
    let count_key = match signal {
        Signal::Logs => "rejectedLogRecords",
        Signal::Traces | Signal::Metrics => "rejectedSpans",
    };
    // OTLP's JSON writes a 64-bit integer as a string.
    let response = json!({
        "partialSuccess": {
            count_key: partial_success.rejected_count.to_string(),
            "errorMessage": partial_success.error_message,
        }
    });
    response.to_string()
}

/// The body of the response to a rejected request, which is a `google.rpc.Status`.
pub fn failure_body(encoding: Encoding, grpc_code: i32, message: String) -> Vec<u8> {
    match encoding {
        Encoding::Protobuf => {
            let status = RpcStatus {
                code: grpc_code,
                message,
            };
            status.encode_to_vec()
        }
        Encoding::Json => {
            let status = json!({ "code": grpc_code, "message": message });
            status.to_string().into()
        }
    }
}

/// Reads another backend's protobuf response. Returns `None` unless it is a valid partial success.
pub fn parse_partial_success(response_body: &[u8]) -> Option<PartialSuccess> {
    let response = ExportResponse::decode(response_body).ok()?;
    let partial_success = response.partial_success?;
    let rejected_count = partial_success.rejected_count.try_into().ok()?;
    Some(PartialSuccess {
        rejected_count,
        message: partial_success.error_message,
    })
}
