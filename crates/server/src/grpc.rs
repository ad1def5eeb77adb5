//! OTLP over gRPC.
//!
//! A unary call is one message behind a five-byte prefix, so this reads the frame itself and shares
//! the HTTP path's queue, limits and decompression. A generated service would have its own of each,
//! and would answer an oversize message with a code that OTLP clients retry.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use bytes::{BufMut, Bytes};
use http_body_util::{BodyExt, Full};
use untaken_ingest::otlp::{Encoding, Signal};
use untaken_service::Failure;
use untaken_store::Scope;

use crate::App;
use crate::export::{self, ExportRequest};
use crate::failure::grpc_code;
use crate::headers::grpc_encoding;
use crate::refused_body::{self, BodyFormat};

/// One byte that says whether the message is compressed, and four for its length.
const PREFIX_BYTES: usize = 5;
const UNCOMPRESSED: u8 = 0;
const COMPRESSED: u8 = 1;

const SERVICES: [(&str, Signal); 3] = [
    ("trace.v1.TraceService", Signal::Traces),
    ("logs.v1.LogsService", Signal::Logs),
    ("metrics.v1.MetricsService", Signal::Metrics),
];

pub(crate) fn routes() -> Router<Arc<App>> {
    let mut router = Router::new();
    for (service_name, signal) in SERVICES {
        let handler = async move |State(app): State<Arc<App>>, headers: HeaderMap, body: Body| {
            handle_export(&app, signal, &headers, body).await
        };
        let path = format!("/opentelemetry.proto.collector.{service_name}/Export");
        router = router.route(&path, post(handler));
    }
    router
}

async fn handle_export(app: &App, signal: Signal, headers: &HeaderMap, body: Body) -> Response {
    let result = receive(app, signal, headers, body).await;
    app.metrics.count_export(&result);

    let mut response = match result {
        Ok(message) => success_response(&message),
        Err(failure) => tonic::Status::new(grpc_code(&failure), failure.message).into_http(),
    };
    response.headers_mut().insert(
        "grpc-accept-encoding",
        HeaderValue::from_static("gzip,deflate,zstd,snappy"),
    );
    response
}

/// Returns the message of the response.
async fn receive(
    app: &App,
    signal: Signal,
    headers: &HeaderMap,
    body: Body,
) -> Result<Vec<u8>, Failure> {
    let compression = grpc_encoding(headers);
    let format = BodyFormat {
        signal,
        compression: compression.as_ref().ok().copied().flatten(),
        framing_bytes: PREFIX_BYTES,
    };
    let (service, mut body) = app
        .admit_body(
            headers,
            Scope::Ingest,
            body,
            PREFIX_BYTES,
            |service, body| {
                refused_body::record_gaps(service, format, body);
            },
        )
        .await?;

    let message = Message::unframe(&body.bytes)
        .ok_or_else(|| Failure::invalid("the request is not one gRPC message"))?;
    let compression = compression?;
    body.bytes = message.bytes;
    let request = ExportRequest {
        signal,
        encoding: Encoding::Protobuf,
        compression: if message.is_compressed {
            compression
        } else {
            None
        },
        body,
    };
    export::store(&app.admission, &service, request).await
}

struct Message {
    is_compressed: bool,
    bytes: Bytes,
}

impl Message {
    /// Returns `None` unless the body is exactly one message. The message shares the body's buffer.
    fn unframe(body: &Bytes) -> Option<Self> {
        let (&[flag, length @ ..], message) = body.split_first_chunk::<PREFIX_BYTES>()?;
        if u32::from_be_bytes(length) as usize != message.len() {
            return None;
        }
        let is_compressed = match flag {
            UNCOMPRESSED => false,
            COMPRESSED => true,
            _ => return None,
        };
        Some(Self {
            is_compressed,
            bytes: body.slice(PREFIX_BYTES..),
        })
    }
}

fn success_response(message: &[u8]) -> Response {
    let mut framed = Vec::with_capacity(PREFIX_BYTES + message.len());
    framed.put_u8(UNCOMPRESSED);
    framed.put_u32(message.len() as u32);
    framed.put_slice(message);

    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", HeaderValue::from(i32::from(tonic::Code::Ok)));
    let trailers = std::future::ready(Some(Ok::<_, Infallible>(trailers)));

    let body = Body::new(Full::new(Bytes::from(framed)).with_trailers(trailers));
    ([(header::CONTENT_TYPE, "application/grpc")], body).into_response()
}
