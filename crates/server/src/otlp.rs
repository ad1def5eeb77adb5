//! OTLP over HTTP.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use untaken_ingest::otlp::{Encoding, Signal, failure_body};
use untaken_service::{Failure, FailureKind};
use untaken_store::Scope;

use crate::App;
use crate::admission::discard;
use crate::export::{self, ExportRequest};
use crate::failure::{grpc_code, response_with_body};
use crate::headers::{content_encoding, header_text};
use crate::refused_body::{self, BodyFormat};

/// What a sender puts between its host and `/v1/traces`: nothing for a stock exporter, and then the
/// prefixes of Langfuse's SDKs and of LangSmith's.
const PATH_PREFIXES: [&str; 3] = ["", "/api/public/otel", "/otel"];

pub(crate) fn routes() -> Router<Arc<App>> {
    let mut router = Router::new();
    for signal in [Signal::Traces, Signal::Logs, Signal::Metrics] {
        let handler = async move |State(app): State<Arc<App>>, headers: HeaderMap, body: Body| {
            handle_export(&app, signal, &headers, body).await
        };
        for prefix in PATH_PREFIXES {
            let path = format!("{prefix}/v1/{signal}");
            router = router.route(&path, post(handler).fallback(wrong_method));
        }
    }
    router
}

async fn handle_export(app: &App, signal: Signal, headers: &HeaderMap, body: Body) -> Response {
    let encoding = request_encoding(headers);
    let result = receive(app, signal, encoding, headers, body).await;
    app.metrics.count_export(&result);

    let response_encoding = encoding.unwrap_or(Encoding::Json);
    match result {
        Ok(body) => (content_type(response_encoding), body).into_response(),
        Err(failure) => status_response(&failure, response_encoding),
    }
}

/// Returns the body of the response. The headers are checked after the body has been read, since a
/// sender that is cut off never sees the refusal.
async fn receive(
    app: &App,
    signal: Signal,
    encoding: Option<Encoding>,
    headers: &HeaderMap,
    body: Body,
) -> Result<Vec<u8>, Failure> {
    let compression = content_encoding(headers);
    let format = BodyFormat {
        signal,
        compression: compression.as_ref().ok().copied().flatten(),
        framing_bytes: 0,
    };
    let (service, body) = app
        .admit_body(headers, Scope::Ingest, body, 0, |service, body| {
            refused_body::record_gaps(service, format, body);
        })
        .await?;

    let Some(encoding) = encoding else {
        return Err(Failure::new(
            FailureKind::Unsupported,
            "Content-Type must be application/x-protobuf or application/json",
        ));
    };
    let request = ExportRequest {
        signal,
        encoding,
        compression: compression?,
        body,
    };
    export::store(&app.admission, &service, request).await
}

async fn wrong_method(request: Request) -> Response {
    let failure = Failure::new(FailureKind::WrongMethod, "OTLP requests are sent with POST");
    refuse(request, &failure)
}

/// The response to an exporter whose endpoint is wrong.
pub(crate) async fn not_found(request: Request) -> Response {
    let message = "nothing is here. OTLP goes to /v1/traces and /v1/logs: OTEL_EXPORTER_OTLP_ENDPOINT takes no path, \
                   and OTEL_EXPORTER_OTLP_TRACES_ENDPOINT takes the whole one";
    refuse(request, &Failure::new(FailureKind::NotFound, message))
}

pub(crate) fn refuse(request: Request, failure: &Failure) -> Response {
    let encoding = request_encoding(request.headers()).unwrap_or(Encoding::Json);
    discard(request.into_body().into_data_stream());
    status_response(failure, encoding)
}

/// OTLP reports a failure as a `google.rpc.Status`, in the request's own encoding.
fn status_response(failure: &Failure, encoding: Encoding) -> Response {
    let code = grpc_code(failure);
    let body = failure_body(encoding, code.into(), failure.message.clone());
    response_with_body(failure, (content_type(encoding), body))
}

fn request_encoding(headers: &HeaderMap) -> Option<Encoding> {
    let content_type = header_text(headers, header::CONTENT_TYPE.as_str())?;
    let media_type = content_type.split(';').next()?;
    match media_type.trim().to_ascii_lowercase().as_str() {
        "application/x-protobuf" | "application/protobuf" => Some(Encoding::Protobuf),
        "application/json" => Some(Encoding::Json),
        _ => None,
    }
}

fn content_type(encoding: Encoding) -> [(header::HeaderName, &'static str); 1] {
    let media_type = match encoding {
        Encoding::Protobuf => "application/x-protobuf",
        Encoding::Json => "application/json",
    };
    [(header::CONTENT_TYPE, media_type)]
}
