//! The routes under `/api/v1`.

use std::net::IpAddr;
use std::sync::Arc;

use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;
use arrow::json::WriterBuilder;
use arrow::json::writer::JsonArray;
use axum::body::Body;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Path, Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use untaken_analysis::fixture::Fixture;
use untaken_analysis::{cohort, whatif};
use untaken_ingest::Batch;
use untaken_model::{Run, RunPrefix};
use untaken_query::{Filter, Listed, Rows};

use crate::{
    App, Checkup, CohortRequest, Failure, FailureKind, FixtureOptions, GateRequest, Imported, Maintained, Proposal,
    Survey,
};

/// What `untaken sql` asks for. An error after the first rows follows the stream's end, as JSON.
pub const ARROW_STREAM: &str = "application/vnd.apache.arrow.stream";
/// What `untaken import` sends. It is private to the command, and may change with any release.
pub const IMPORT_BATCH: &str = "application/vnd.untaken.batch";

/// The header in which `untaken import` names the rules that its user asked for.
pub const IMPORT_RULES: &str = "untaken-rules";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Statement {
    pub sql: String,
}

type Shared = State<Arc<App>>;
type Posted<T> = Result<Json<T>, JsonRejection>;

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/runs", get(runs))
        .route("/runs/{id}", get(run))
        .route("/runs/{id}/raw", get(raw))
        .route("/runs/{id}/fixture", get(fixture))
        .route("/whatif", post(whatif))
        .route("/gate", post(gate))
        .route("/diff", post(cohorts))
        .route("/doctor", post(doctor))
        .route("/sql", post(sql))
        .route("/import", post(import))
        .route("/maintain", post(maintain))
        .fallback(async || Failure::new(FailureKind::NotFound, "the API has no such route"))
        .layer(middleware::from_fn(only_from_this_machine))
        // An SDK asks this before it sends raw values, by whatever name it reaches the OTLP routes.
        .route("/info", get(info))
}

/// With no tokens, a web page must not reach the API through the user's browser, by DNS rebinding or otherwise.
async fn only_from_this_machine(request: Request, next: Next) -> Result<Response, Failure> {
    if !is_from_this_machine(&request) {
        return Err(Failure::new(
            FailureKind::Forbidden,
            "the API answers only requests made to localhost, and none from other sites",
        ));
    }
    Ok(next.run(request).await)
}

fn is_from_this_machine(request: &Request) -> bool {
    let is_local = |host: &str| {
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host =
        text(header::HOST).and_then(|host| host.parse::<Authority>().ok()).or(request.uri().authority().cloned());
    let is_same_origin = |origin: &str| origin.parse::<Uri>().is_ok_and(|origin| origin.authority() == host.as_ref());
    host.as_ref().is_some_and(|host| is_local(host.host())) && text(header::ORIGIN).is_none_or(is_same_origin)
}

fn invalid(message: impl ToString) -> Failure {
    Failure::new(FailureKind::Invalid, message)
}

async fn info() -> Json<Value> {
    Json(
        json!({ "name": "untaken", "version": env!("CARGO_PKG_VERSION"), "schema": untaken_vocabulary::SCHEMA_VERSION }),
    )
}

async fn runs(State(app): Shared, filter: Result<Query<Filter>, QueryRejection>) -> Result<Json<Vec<Listed>>, Failure> {
    app.service.runs(&filter.map_err(invalid)?.0).await.map(Json)
}

async fn run(State(app): Shared, Path(id): Path<String>) -> Result<Json<Run>, Failure> {
    app.service.run(id.parse::<RunPrefix>().map_err(invalid)?).await.map(Json)
}

async fn raw(State(app): Shared, Path(id): Path<String>) -> Result<Json<Value>, Failure> {
    app.service.raw(id.parse::<RunPrefix>().map_err(invalid)?).await.map(Json)
}

async fn fixture(
    State(app): Shared,
    Path(id): Path<String>,
    options: Result<Query<FixtureOptions>, QueryRejection>,
) -> Result<Json<Fixture>, Failure> {
    app.service.fixture(id.parse::<RunPrefix>().map_err(invalid)?, options.map_err(invalid)?.0).await.map(Json)
}

async fn whatif(State(app): Shared, proposal: Posted<Proposal>) -> Result<Json<whatif::Report>, Failure> {
    app.service.whatif(proposal.map_err(invalid)?.0).await.map(Json)
}

async fn gate(State(app): Shared, request: Posted<GateRequest>) -> Result<Json<untaken_gate::Report>, Failure> {
    app.service.gate(request.map_err(invalid)?.0).await.map(Json)
}

async fn cohorts(State(app): Shared, request: Posted<CohortRequest>) -> Result<Json<cohort::Report>, Failure> {
    app.service.cohorts(request.map_err(invalid)?.0).await.map(Json)
}

async fn doctor(State(app): Shared, survey: Posted<Survey>) -> Result<Json<Checkup>, Failure> {
    app.service.doctor(survey.map_err(invalid)?.0).await.map(Json)
}

async fn maintain(State(app): Shared) -> Result<Json<Maintained>, Failure> {
    app.service.maintain().await.map(Json)
}

async fn import(State(app): Shared, headers: HeaderMap, body: Body) -> Result<Json<Imported>, Failure> {
    // A batch is gathered up to a size, and its last item may be as large as the limit by itself.
    let admitted = app.admission.read_body(body, untaken_ingest::file::BATCH_BYTES).await?;
    if headers.get(header::CONTENT_TYPE).is_none_or(|media_type| media_type != IMPORT_BATCH) {
        return Err(Failure::new(
            FailureKind::Unsupported,
            "this route is for `untaken import`; send OTLP to /v1/traces",
        ));
    }
    if headers.get(IMPORT_RULES).is_some_and(|asked| !asked.is_empty() && *asked != app.service.rules_fingerprint()) {
        return Err(invalid(
            "the server runs under other [actions] or [privacy] settings than this configuration; restart it with these",
        ));
    }
    let imported = app.admission.write(&app.service, admitted, |service, body| {
        service.import(Batch::from_wire(body, service.limits()).ok_or_else(|| invalid("the batch does not decode"))?)
    });
    imported.await.map(Json)
}

async fn sql(
    State(app): Shared,
    headers: HeaderMap,
    statement: Result<Json<Statement>, JsonRejection>,
) -> Result<Response, Failure> {
    let rows = app.service.sql(&statement.map_err(invalid)?.sql).await?;
    match headers.get(header::ACCEPT).is_some_and(|accepted| accepted == ARROW_STREAM) {
        true => Ok(([(header::CONTENT_TYPE, ARROW_STREAM)], arrow_stream(rows).map_err(invalid)?).into_response()),
        false => Ok(([(header::CONTENT_TYPE, "application/json")], json_array(rows).await?).into_response()),
    }
}

fn arrow_stream(rows: Rows) -> Result<Body, ArrowError> {
    let writer = StreamWriter::try_new(Vec::new(), &rows.schema())?;
    Ok(Body::from_stream(futures::stream::try_unfold(Some((rows, writer)), async |state| {
        let Some((mut rows, mut writer)) = state else { return Ok::<_, ArrowError>(None) };
        let failure = match rows.next().await {
            Some(Ok(batch)) => {
                writer.write(&batch)?;
                return Ok(Some((std::mem::take(writer.get_mut()), Some((rows, writer)))));
            }
            end => end.and_then(Result::err).map(|error| Failure::from(untaken_query::Error::from(error))),
        };
        let mut last = writer.into_inner()?;
        last.extend(failure.map(|failure| json!(failure).to_string()).unwrap_or_default().bytes());
        Ok(Some((last, None)))
    })))
}

/// Held whole, so that an error can still be the answer. The command streams what is larger.
async fn json_array(mut rows: Rows) -> Result<Vec<u8>, Failure> {
    const MAX_MIB: usize = 64;
    let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(Vec::new());
    while let Some(batch) = rows.try_next().await.map_err(untaken_query::Error::from)? {
        writer.write(&batch).map_err(invalid)?;
        if writer.get_ref().len() > MAX_MIB << 20 {
            return Err(invalid(format!("the answer is over {MAX_MIB} MiB; add a LIMIT, or use `untaken sql`")));
        }
    }
    writer.finish().map_err(invalid)?;
    Ok(writer.into_inner())
}
