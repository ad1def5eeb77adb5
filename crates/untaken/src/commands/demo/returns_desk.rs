//! Records the runs of the demo's agent that has no SDK, and serves its scripted model.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use untaken_demo::returns_desk::{self, Recording, ScriptedModel};
use untaken_model::Note;
use untaken_service::AddNote;
use untaken_store::ServerAddress;

use crate::error::{CliError, Result};
use crate::remote::Remote;

/// The name of the scripted model's endpoint among the server's models.
pub(super) const ENDPOINT_NAME: &str = "demo";
/// Long enough for an experiment's progress to be seen.
const MODEL_LATENCY: Duration = Duration::from_millis(40);

/// Sends the runs, and labels those that a reviewer has looked at.
pub(super) fn record_runs(server: &ServerAddress) -> Result<Recording> {
    let recording = returns_desk::record(SystemTime::now()).map_err(CliError::undetermined)?;
    let remote = Remote::new(server.clone(), None, None)?;
    remote.import_file(recording.traces.to_string().as_bytes())?;
    for review in &recording.reviews {
        let label = if review.is_wrong {
            Note::WRONG
        } else {
            "right"
        };
        remote.execute(&AddNote {
            run: review.run_id.parse().map_err(CliError::undetermined)?,
            span_id: None,
            name: None,
            label: Some(label.into()),
            score: None,
            text: None,
        })?;
    }
    Ok(recording)
}

/// Serves the model on a free port of loopback for as long as the runtime lives, and returns its URL.
pub(super) async fn serve_model() -> Result<String> {
    let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
    let listener = bound.map_err(CliError::undetermined)?;
    let address = listener.local_addr().map_err(CliError::undetermined)?;
    let router = Router::new()
        .route("/v1/chat/completions", post(complete))
        .with_state(Arc::new(ScriptedModel::new(0)));
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(format!("http://{address}/v1"))
}

async fn complete(
    State(model): State<Arc<ScriptedModel>>,
    Json(request): Json<Value>,
) -> (StatusCode, Json<Value>) {
    tokio::time::sleep(MODEL_LATENCY).await;
    match model.complete(&request) {
        Ok(response) => (StatusCode::OK, Json(response)),
        Err(error) => {
            let body = json!({ "error": { "message": error.to_string() } });
            (StatusCode::NOT_FOUND, Json(body))
        }
    }
}
