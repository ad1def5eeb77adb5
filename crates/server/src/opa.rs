//! Receives Open Policy Agent's decision logs, and records their verdicts in the ledger.

mod decision;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::routing::post;
use axum::{Json, Router};
use bytes::Bytes;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use untaken_service::{Failure, Service};
use untaken_store::Scope;

use self::decision::LoggedDecision;
use crate::App;
use crate::failure::HttpFailure;
use crate::headers::content_encoding;

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/logs", post(receive))
        .route("/logs/{partition}", post(receive))
}

async fn receive(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, HttpFailure> {
    let (service, body) = app
        .admit_body(&headers, Scope::Ingest, body, 0, |_service, body| {
            body.discard();
        })
        .await?;
    let compression = content_encoding(&headers)?;
    let body = app.admission.decompress(body, compression).await?;
    let counts = app.admission.write(&service, body, record).await?;
    Ok(Json(counts))
}

/// OPA sends a chunk again until it is accepted, so a bad entry is counted and the rest are kept.
fn record(service: &Service, body: Bytes) -> Result<Value, Failure> {
    let entries: Vec<&RawValue> = serde_json::from_slice(&body)
        .map_err(|_| Failure::invalid("the body is not a JSON array of decisions"))?;

    let mut events = Vec::new();
    for entry in &entries {
        if let Ok(decision) = serde_json::from_str::<LoggedDecision>(entry.get())
            && let Some(event) = decision.to_event()
        {
            events.push((decision.decision_id, event));
        }
    }

    let valid_count = events.len();
    let new_count = service.record_opa_decisions(events)?;
    Ok(json!({
        "noted": new_count,
        "repeated": valid_count as u64 - new_count,
        "rejected": entries.len() - valid_count,
    }))
}
