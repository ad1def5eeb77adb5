//! Open Policy Agent's decision logs. Of each it keeps the verdict, and nothing of the input but a run's id.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::routing::post;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use untaken_model::{ClosedSet, PolicyOutcome, RunId, RunPrefix, SpanId, Text, Time};
use untaken_store::{Event, Scope};

use crate::{App, Failure, otlp};

#[derive(Deserialize)]
struct Decision {
    decision_id: String,
    trace_id: Option<String>,
    span_id: Option<String>,
    path: Option<String>,
    timestamp: Option<Time>,
    revision: Option<String>,
    bundles: Option<BTreeMap<String, Bundle>>,
    #[serde(default)]
    input: Value,
    #[serde(default)]
    result: Value,
    #[serde(default)]
    erased: Vec<String>,
    #[serde(default)]
    masked: Vec<String>,
}

#[derive(Deserialize)]
struct Bundle {
    revision: Option<String>,
}

/// A name or an id of the policy's own, and not a value that found its way there.
fn label(text: &str) -> Option<Text> {
    let is_plain = text
        .bytes()
        .all(|it| it.is_ascii_alphanumeric() || b"_-./:+=,@~^#".contains(&it));
    // `main@3f2a1c` is a revision, and `dana@example.com` is not.
    let is_email = text.split('@').skip(1).any(|after| {
        after
            .split('.')
            .skip(1)
            .any(|part| part.starts_with(char::is_alphabetic))
    });
    (is_plain && !is_email && (1..=200).contains(&text.len())).then(|| text.into())
}

const OBJECTIONS: [&str; 4] = ["deny", "denied", "violation", "violations"];

/// `rule` is the last step of the decision's path. Without one, `true` could mean either.
fn outcome(result: &Value, rule: &str) -> Option<PolicyOutcome> {
    let verdict = |is_allowed| {
        if is_allowed {
            PolicyOutcome::Allow
        } else {
            PolicyOutcome::Deny
        }
    };
    match result {
        Value::Bool(holds) if matches!(rule, "allow" | "allowed") => Some(verdict(*holds)),
        Value::Bool(holds) if OBJECTIONS.contains(&rule) => Some(verdict(!holds)),
        Value::Array(reasons) if OBJECTIONS.contains(&rule) => Some(verdict(reasons.is_empty())),
        Value::Object(reasons) if OBJECTIONS.contains(&rule) => Some(verdict(reasons.is_empty())),
        Value::String(text) => PolicyOutcome::parse(text),
        Value::Object(fields) => {
            let of_field = |rule: &&str| outcome(fields.get(*rule)?, rule);
            let said: Vec<_> = ["outcome", "allow", "allowed"]
                .iter()
                .chain(&OBJECTIONS)
                .filter_map(of_field)
                .collect();
            // An objection wins over `allow`.
            said.iter()
                .copied()
                .find(|&outcome| outcome == PolicyOutcome::Deny)
                .or(said.first().copied())
        }
        _ => None,
    }
}

/// The whole id, in either form.
fn run_id(text: &str) -> Option<RunId> {
    text.parse::<RunPrefix>()
        .ok()?
        .ranges()
        .iter()
        .find(|it| it.start() == it.end())
        .map(|it| *it.start())
}

fn event(text: &RawValue) -> Option<(String, Event)> {
    let it: Decision = serde_json::from_str(text.get()).ok()?;
    let revisions = Vec::from_iter(
        it.bundles
            .into_iter()
            .flatten()
            .filter_map(|(_, bundle)| bundle.revision)
            .chain(it.revision),
    );
    let event = Event::Opa {
        run_id: it.input["run_id"]
            .as_str()
            .and_then(run_id)
            .or_else(|| run_id(it.trace_id.as_deref()?)),
        span_id: it.span_id.as_deref().and_then(SpanId::from_hex),
        record: label(&it.decision_id)?,
        outcome: outcome(
            &it.result,
            it.path
                .as_deref()
                .and_then(|path| path.rsplit('/').next())
                .unwrap_or_default(),
        )
        // What a mask took out may have been an objection.
        .filter(|&outcome| {
            outcome != PolicyOutcome::Allow
                || !it.erased.iter().chain(&it.masked).any(|place| {
                    OBJECTIONS
                        .iter()
                        .any(|rule| place.strip_prefix("/result/") == Some(rule))
                })
        }),
        path: it.path.as_deref().and_then(label),
        policy_version: label(&revisions.join(",")),
        decided_at: it.timestamp,
    };
    Some((it.decision_id, event))
}

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/logs", post(receive))
        .route("/logs/{partition}", post(receive))
}

/// OPA sends a chunk again until it is taken, so a bad entry is counted and the rest are kept.
async fn receive(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Failure> {
    let (service, admitted) = app
        .admit_body(&headers, Scope::Ingest, body, 0, |_, body| body.discard())
        .await?;
    let admitted = app
        .admission
        .decompress(
            admitted,
            otlp::compression(&headers, header::CONTENT_ENCODING.as_str())?,
        )
        .await?;
    let noted = app.admission.write(&service, admitted, |service, body| {
        let all: Vec<&RawValue> = serde_json::from_slice(&body)
            .map_err(|_| Failure::invalid("the body is not a JSON array of decisions"))?;
        let events = Vec::from_iter(all.iter().filter_map(|text| event(text)));
        let (read, noted) = (
            events.len(),
            service
                .store
                .note_decisions(&service.tenant, &service.asked(), events)?,
        );
        Ok(json!({ "noted": noted, "repeated": read as u64 - noted, "rejected": all.len() - read }))
    });
    noted.await.map(Json)
}
