//! OTLP over HTTP.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use untaken_ingest::otlp::{self, Encoding, Signal};
use untaken_ingest::{Batch, Compression};
use untaken_store::{Repeats, Scope};

use crate::admission::{Admitted, Unread, discard};
use crate::{App, Failure, FailureKind, Service, refused};

pub(crate) fn routes() -> Router<Arc<App>> {
    [Signal::Traces, Signal::Logs, Signal::Metrics]
        .into_iter()
        .fold(Router::new(), |router, signal| {
            let export =
                async move |State(app): State<Arc<App>>, headers: HeaderMap, body: Body| {
                    let encoding = encoding(&headers);
                    let answer = receive(&app, signal, encoding, &headers, body).await;
                    app.metrics.count_export(&answer);
                    match answer {
                        Ok(answer) => {
                            ([(header::CONTENT_TYPE, media_type(encoding))], answer).into_response()
                        }
                        Err(failure) => status(&failure, encoding),
                    }
                };
            let wrong_method = async |request: Request| {
                refuse(
                    request,
                    FailureKind::WrongMethod,
                    "OTLP requests are sent with POST",
                )
            };
            router.route(
                &format!("/v1/{signal}"),
                post(export).fallback(wrong_method),
            )
        })
}

pub(crate) async fn not_found(request: Request) -> Response {
    let message = "nothing is here. OTLP goes to /v1/traces and /v1/logs: OTEL_EXPORTER_OTLP_ENDPOINT takes no path, \
                   and OTEL_EXPORTER_OTLP_TRACES_ENDPOINT takes the whole one";
    refuse(request, FailureKind::NotFound, message)
}

fn refuse(request: Request, kind: FailureKind, message: &str) -> Response {
    let response = status(
        &Failure::new(kind, message),
        encoding(request.headers()).or(Some(Encoding::Json)),
    );
    discard(request.into_body().into_data_stream());
    response
}

async fn receive(
    app: &App,
    signal: Signal,
    encoding: Option<Encoding>,
    headers: &HeaderMap,
    body: Body,
) -> Result<Vec<u8>, Failure> {
    let compression = compression(headers, header::CONTENT_ENCODING.as_str());
    let known = compression.as_ref().ok().copied().flatten();
    let too_large = |service: &Service, body| refused::note(service, signal, known, 0, body);
    let (service, admitted) = app
        .admit_body(headers, Scope::Ingest, body, 0, too_large)
        .await?;
    let unsupported = || {
        Failure::new(
            FailureKind::Unsupported,
            "Content-Type must be application/x-protobuf or application/json",
        )
    };
    let encoding = encoding.ok_or_else(unsupported)?;
    export(app, &service, signal, encoding, admitted, compression?).await
}

/// Stores a request, and returns the body of its answer.
pub(crate) async fn export(
    app: &App,
    service: &Service,
    signal: Signal,
    encoding: Encoding,
    admitted: Admitted,
    compression: Option<Compression>,
) -> Result<Vec<u8>, Failure> {
    let sent = admitted.body.clone();
    let admitted = app
        .admission
        .decompress(admitted, compression)
        .await
        .inspect_err(move |failure| {
            if failure.kind != FailureKind::Unavailable {
                refused::note(
                    service,
                    signal,
                    compression,
                    0,
                    Unread {
                        start: sent.into(),
                        rest: Body::empty().into_data_stream(),
                    },
                );
            }
        })?;
    app.admission
        .write(service, admitted, move |service, body| {
            let mut batch = Batch::new(service.limits());
            let undecodable = |error| {
                Failure::new(
                    FailureKind::Invalid,
                    format!("the request was refused: {error}"),
                )
            };
            let decoded = otlp::decode(signal, encoding, body, &mut batch);
            if decoded.is_err() {
                batch.keep_only_losses();
            }
            let appended = service.append(batch, Repeats::Later)?;
            decoded.map_err(undecodable)?;
            Ok(otlp::success(signal, encoding, &appended.rejections))
        })
        .await
}

pub(crate) fn compression(
    headers: &HeaderMap,
    header: &str,
) -> Result<Option<Compression>, Failure> {
    let name = headers
        .get(header)
        .map(|name| name.to_str().unwrap_or("?"))
        .filter(|&name| !name.is_empty() && name != "identity");
    let unsupported = || {
        Failure::new(
            FailureKind::Unsupported,
            format!("{header} must be gzip, deflate, zlib, zstd, snappy or lz4"),
        )
    };
    name.map(|name| Compression::named(name).ok_or_else(unsupported))
        .transpose()
}

fn encoding(headers: &HeaderMap) -> Option<Encoding> {
    let media_type = headers
        .get(header::CONTENT_TYPE)?
        .to_str()
        .ok()?
        .split(';')
        .next()?;
    match media_type.trim().to_ascii_lowercase().as_str() {
        "application/x-protobuf" | "application/protobuf" => Some(Encoding::Protobuf),
        "application/json" => Some(Encoding::Json),
        _ => None,
    }
}

fn media_type(encoding: Option<Encoding>) -> &'static str {
    if encoding == Some(Encoding::Protobuf) {
        "application/x-protobuf"
    } else {
        "application/json"
    }
}

/// The specification wants a `google.rpc.Status` in the request's own encoding.
fn status(failure: &Failure, encoding: Option<Encoding>) -> Response {
    let body = otlp::failure(
        encoding.unwrap_or(Encoding::Json),
        failure.codes().1.into(),
        failure.message.clone(),
    );
    failure.with_body(([(header::CONTENT_TYPE, media_type(encoding))], body))
}
