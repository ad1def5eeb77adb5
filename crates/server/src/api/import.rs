//! `POST /api/v1/import`: a file in any form that `untaken import` reads, or one of that command's
//! own batches.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, header};
use axum::{Extension, Json};
use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use untaken_ingest::Batch;
use untaken_ingest::file::BATCH_BYTES;
use untaken_service::{Failure, ImportReport, Service};

use crate::App;
use crate::admission::RefusedBody;
use crate::failure::HttpFailure;

/// The media type that `untaken import` sends. It is private to the command, and may change with
/// any release.
pub const IMPORT_BATCH: &str = "application/vnd.untaken.batch";

/// The header in which `untaken import` lists the fingerprints of the rules that its user asked for.
pub const IMPORT_RULES: &str = "untaken-rules";

#[derive(Deserialize, JsonSchema)]
pub(super) struct ImportOptions {
    /// Names the workflow of the runs, in place of any name that the file gives.
    workflow: Option<String>,
}

pub(super) async fn import(
    State(app): State<Arc<App>>,
    Extension(service): Extension<Service>,
    headers: HeaderMap,
    query: Result<Query<ImportOptions>, QueryRejection>,
    body: Body,
) -> Result<Json<ImportReport>, HttpFailure> {
    let Query(options) = query?;
    let is_batch = headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|media_type| media_type == IMPORT_BATCH);
    // A batch is gathered up to a size, and its last item may be as large as the limit by itself.
    let extra_bytes = if is_batch { BATCH_BYTES } else { 0 };
    let body = app
        .admission
        .read_body(body, extra_bytes, RefusedBody::discard)
        .await?;

    let fingerprints = headers
        .get(IMPORT_RULES)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    if !fingerprints.is_empty() {
        service.require_rules(fingerprints.split_whitespace())?;
    }

    let workflow = options.workflow.filter(|name| !name.is_empty());
    let import = move |service: &Service, body: Bytes| {
        if is_batch {
            import_batch(service, body)
        } else {
            service.import_file(&body, workflow.as_deref())
        }
    };
    let report = app.admission.write(&service, body, import).await?;
    Ok(Json(report))
}

fn import_batch(service: &Service, body: Bytes) -> Result<ImportReport, Failure> {
    let Some(batch) = Batch::from_wire(body, service.limits()) else {
        return Err(Failure::invalid("the batch does not decode"));
    };
    service.import_batch(batch)
}
