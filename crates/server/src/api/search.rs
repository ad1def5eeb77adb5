//! `POST /api/v1/search`: a text search's events, as one line of JSON each.

use std::convert::Infallible;

use axum::Extension;
use axum::body::Body;
use axum::extract::rejection::BytesRejection;
use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::StreamExt;
use serde_json::json;
use untaken_service::{SearchText, Service};

use super::handlers::{parse_json_body, refuse_url_parameters};
use crate::failure::HttpFailure;

pub(super) const JSON_LINES: &str = "application/x-ndjson";

/// The search advances only as fast as the client reads, and stops if the client goes away.
pub(super) async fn search_text(
    Extension(service): Extension<Service>,
    uri: Uri,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, HttpFailure> {
    refuse_url_parameters(&uri)?;
    let search: SearchText = parse_json_body(body)?;
    let events = service.execute(search).await?;
    let lines = events.map(|event| Ok::<_, Infallible>(format!("{}\n", json!(event))));
    let headers = [
        (header::CONTENT_TYPE, JSON_LINES),
        (header::CACHE_CONTROL, "no-store"),
    ];
    Ok((headers, Body::from_stream(lines)).into_response())
}
