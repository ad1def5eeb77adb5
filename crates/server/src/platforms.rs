//! Answers the requests other than OTLP that the SDKs of Langfuse and LangSmith make, when their
//! host is set to this server.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use serde_json::json;
use untaken_service::{Failure, FailureKind};
use untaken_store::Scope;

use crate::{App, otlp};

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/api/public/projects", get(langfuse_projects))
        .route("/api/public/{*rest}", any(refuse_langfuse_api))
        // LangSmith's JavaScript SDK asks for the server's limits, and warns if it gets no answer.
        .route("/info", get(async || Json(json!({}))))
        .route("/runs/multipart", post(refuse_langsmith_runs))
        .route("/runs/batch", post(refuse_langsmith_runs))
}

/// Many apps call Langfuse's `auth_check()` as they start, which raises unless it gets a project.
async fn langfuse_projects(State(app): State<Arc<App>>, request: Request) -> Response {
    if let Err(failure) = app.authorize(request.headers(), Scope::Ingest) {
        return otlp::refuse(request, &failure);
    }
    let organization = json!({ "id": "untaken", "name": "Untaken" });
    let project =
        json!({ "id": "untaken", "name": "Untaken", "organization": organization, "metadata": {} });
    Json(json!({ "data": [project] })).into_response()
}

async fn refuse_langfuse_api(request: Request) -> Response {
    let message = "Untaken takes the traces of Langfuse's SDKs from version 3 for Python and version 4 for \
                   JavaScript. It does not keep their prompts, scores, media or data sets";
    otlp::refuse(request, &Failure::new(FailureKind::NotFound, message))
}

async fn refuse_langsmith_runs(request: Request) -> Response {
    let message = "Untaken takes LangSmith's runs only as OpenTelemetry spans: set LANGSMITH_TRACING_MODE=otel";
    otlp::refuse(request, &Failure::new(FailureKind::NotFound, message))
}
