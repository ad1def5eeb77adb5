//! A policy engine behind HTTP. Each verdict is recorded in the run of the agent that asked for it.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_sdk::{Carrier, Effect, Policy, PolicyOutcome, Tool};

#[derive(Serialize, Deserialize)]
struct Proposal {
    tool: String,
    arguments: Value,
}

#[derive(Serialize, Deserialize)]
struct Verdict {
    outcome: PolicyOutcome,
    version: String,
    record: String,
}

async fn check(
    State(policy): State<Arc<Policy>>,
    headers: HeaderMap,
    Json(proposal): Json<Proposal>,
) -> Result<Json<Verdict>, StatusCode> {
    let carrier: Carrier = headers
        .iter()
        .filter_map(|(name, value)| Some((name, value.to_str().ok()?)))
        .collect();
    let judge = |Proposal { tool, arguments }| {
        let record = format!("PDP-{}", (untaken_sdk::random() * 9e5) as u32 + 100_000);
        Ok::<_, Infallible>(Verdict {
            outcome: policy.check(&tool, &arguments).outcome,
            version: policy.version().into(),
            record,
        })
    };
    let tool = Tool::new("check_policy", Effect::Read).safe(["tool", "outcome", "version"]);
    carrier
        .context()
        .run(|| tool.call(proposal, judge))
        .map(Json)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _untaken = untaken_sdk::init();
    let mut arguments = std::env::args().skip(1);
    let (policy, address) = arguments
        .next()
        .zip(arguments.next())
        .ok_or("usage: policy-sidecar POLICY ADDRESS")?;
    let app = Router::new()
        .route("/check", post(check))
        .with_state(Arc::new(Policy::load(policy)?));
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("http://{}", listener.local_addr()?);
    // It lives as long as whatever started it keeps its standard input open.
    let is_orphaned =
        async { _ = tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await };
    Ok(axum::serve(listener, app)
        .with_graceful_shutdown(is_orphaned)
        .await?)
}
