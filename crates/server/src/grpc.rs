//! OTLP over gRPC. A unary call is one message behind a five-byte prefix, so it shares the HTTP path's queue, limits
//! and decompression. A generated service would have its own of each, and answers an oversize message with a code that
//! OTLP clients retry.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use untaken_ingest::otlp::{Encoding, Signal};
use untaken_store::Scope;

use crate::{App, Failure, FailureKind, Service, otlp, refused};

const PREFIX: usize = 5;

const SERVICES: [(&str, Signal); 3] = [
    ("trace.v1.TraceService", Signal::Traces),
    ("logs.v1.LogsService", Signal::Logs),
    ("metrics.v1.MetricsService", Signal::Metrics),
];

pub(crate) fn routes() -> Router<Arc<App>> {
    SERVICES
        .into_iter()
        .fold(Router::new(), |router, (service, signal)| {
            let export =
                async move |State(app): State<Arc<App>>, headers: HeaderMap, body: Body| {
                    let received = receive(&app, signal, &headers, body).await;
                    app.metrics.count_export(&received);
                    let mut response = match received {
                        Ok(message) => answer(&message),
                        Err(failure) => {
                            tonic::Status::new(failure.codes().1, failure.message).into_http()
                        }
                    };
                    response.headers_mut().insert(
                        "grpc-accept-encoding",
                        HeaderValue::from_static("gzip,deflate,zstd,snappy"),
                    );
                    response
                };
            router.route(
                &format!("/opentelemetry.proto.collector.{service}/Export"),
                post(export),
            )
        })
}

async fn receive(
    app: &App,
    signal: Signal,
    headers: &HeaderMap,
    body: Body,
) -> Result<Vec<u8>, Failure> {
    let named = otlp::compression(headers, "grpc-encoding").ok().flatten();
    let too_large =
        |service: &Service, body| refused::note(service, signal, named, PREFIX as u64, body);
    let (service, mut admitted) = app
        .admit_body(headers, Scope::Ingest, body, PREFIX, too_large)
        .await?;
    let compression = match admitted.body.split_first_chunk::<PREFIX>() {
        Some((&[flag @ (0 | 1), ref length @ ..], message))
            if u32::from_be_bytes(*length) as usize == message.len() =>
        {
            otlp::compression(headers, "grpc-encoding")?.filter(|_| flag == 1)
        }
        _ => {
            return Err(Failure::new(
                FailureKind::Invalid,
                "the request is not one gRPC message",
            ));
        }
    };
    admitted.body = admitted.body.slice(PREFIX..);
    otlp::export(
        app,
        &service,
        signal,
        Encoding::Protobuf,
        admitted,
        compression,
    )
    .await
}

fn answer(message: &[u8]) -> Response {
    let framed = Bytes::from([&[0][..], &(message.len() as u32).to_be_bytes(), message].concat());
    let trailers =
        HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), HeaderValue::from(0))]);
    let body =
        Full::new(framed).with_trailers(std::future::ready(Some(Ok::<_, Infallible>(trailers))));
    (
        [(header::CONTENT_TYPE, "application/grpc")],
        Body::new(body),
    )
        .into_response()
}
