//! A policy engine behind HTTP. It records each verdict in the run of the agent that asked for it.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_sdk::{Carrier, Effect, Policy, PolicyOutcome, Tool};

const USAGE: &str = "usage: policy-sidecar POLICY ADDRESS";

/// A tool call that an agent wants to make.
#[derive(Serialize, Deserialize)]
struct Proposal {
    tool: String,
    arguments: Value,
}

#[derive(Serialize, Deserialize)]
struct Verdict {
    outcome: PolicyOutcome,
    /// The version of the policy.
    version: String,
    /// This engine's own id for the verdict.
    record: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _untaken = untaken_sdk::init();
    let mut arguments = std::env::args().skip(1);
    let policy_path = arguments.next().ok_or(USAGE)?;
    let address = arguments.next().ok_or(USAGE)?;

    let policy = Arc::new(Policy::load(policy_path)?);
    let app = Router::new()
        .route("/check", post(handle_check))
        .with_state(policy);
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("http://{}", listener.local_addr()?);
    axum::serve(listener, app)
        .with_graceful_shutdown(wait_for_stdin_to_close())
        .await?;
    Ok(())
}

async fn handle_check(
    State(policy): State<Arc<Policy>>,
    headers: HeaderMap,
    Json(proposal): Json<Proposal>,
) -> Result<Json<Verdict>, StatusCode> {
    // The request's headers say which run the caller is in.
    let carrier: Carrier = headers
        .iter()
        .filter_map(|(name, value)| Some((name, value.to_str().ok()?)))
        .collect();
    let verdict = carrier
        .context()
        .run(|| check_and_record(&policy, proposal))
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(Json(verdict))
}

/// Checks a proposal, and records that check as a tool call of the current run.
fn check_and_record(
    policy: &Policy,
    proposal: Proposal,
) -> Result<Verdict, untaken_sdk::Error<Infallible>> {
    let tool = Tool::new("check_policy", Effect::Read).safe(["tool", "outcome", "version"]);
    tool.call(proposal, |proposal| {
        let checked = policy.check(&proposal.tool, &proposal.arguments);
        Ok(Verdict {
            outcome: checked.outcome,
            version: policy.version().into(),
            record: new_record_id(),
        })
    })
}

/// Returns `PDP-` and six digits. The SDK draws the number, so that a replay can repeat it.
fn new_record_id() -> String {
    let number = 100_000 + (untaken_sdk::random() * 900_000.0) as u32;
    format!("PDP-{number}")
}

/// The process that starts the sidecar holds its standard input open, so the two exit together.
async fn wait_for_stdin_to_close() {
    _ = tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await;
}
