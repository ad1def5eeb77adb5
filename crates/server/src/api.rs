//! The routes under `/api/v1`.

use std::sync::Arc;

use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;
use arrow::json::WriterBuilder;
use arrow::json::writer::JsonArray;
use axum::body::Body;
use axum::extract::rejection::{BytesRejection, JsonRejection, QueryRejection};
use axum::extract::{Path, Query, Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Json, Router};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use untaken_analysis::fixture::Fixture;
use untaken_ingest::Batch;
use untaken_model::{Run, RunPrefix};
use untaken_query::{Filter, Listed, Rows};
use untaken_store::Scope;

use crate::access::{Caller, forbidden, is_from_this_machine};
use crate::*;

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

type Admitted = Extension<Service>;

/// A path under `/api/v1`, and the scope that it needs. No handler can be reached but through this list.
type Route = (String, Scope, MethodRouter<Arc<App>>);

fn operation<O: Operation>() -> Route {
    let handler = async |Extension(service): Admitted, body: Result<Bytes, BytesRejection>| {
        let body = body.map_err(Failure::invalid)?;
        service
            .ask::<O>(serde_json::from_slice(if body.is_empty() { b"{}" } else { &body }).map_err(Failure::invalid)?)
            .await
            .map(Json)
    };
    (O::ROUTE.into(), O::SCOPE, post(handler))
}

fn all() -> Vec<Route> {
    vec![
        ("runs".into(), Scope::Read, get(runs)),
        ("runs/{id}".into(), Scope::Read, get(run)),
        ("runs/{id}/raw".into(), Scope::Raw, get(raw)),
        ("runs/{id}/fixture".into(), Scope::Raw, get(fixture)),
        ("sql".into(), Scope::Read, post(sql)),
        ("import".into(), Scope::Ingest, post(import)),
        operation::<Proposal>(),
        operation::<GateRequest>(),
        operation::<CohortRequest>(),
        operation::<Survey>(),
        operation::<Maintain>(),
        operation::<PositionRequest>(),
        operation::<PinRequest>(),
        operation::<Unpin>(),
        operation::<ListPins>(),
        operation::<Erase>(),
        operation::<Restore>(),
        operation::<Export>(),
        operation::<Verify>(),
        operation::<MakeToken>(),
        operation::<ListTokens>(),
        operation::<RevokeToken>(),
        operation::<RotateKey>(),
    ]
}

/// Each route that needs a scope, so that a test can leave none out.
pub fn guarded_routes() -> Vec<(String, Scope)> {
    all().into_iter().map(|(path, scope, _)| (path, scope)).collect()
}

pub(crate) fn routes(app: &Arc<App>) -> Router<Arc<App>> {
    let guarded = |router: Router<_>, (path, scope, handler): Route| {
        router.route(&format!("/{path}"), handler.layer(middleware::from_fn_with_state((app.clone(), scope), admit)))
    };
    // An SDK asks for `/info` before it sends raw values, by whatever name it reaches the OTLP routes.
    let router = all().into_iter().fold(Router::new().route("/info", get(info)), guarded);
    router.fallback(async || Failure::new(FailureKind::NotFound, "the API has no such route"))
}

async fn admit(State((app, scope)): State<(Arc<App>, Scope)>, mut request: Request, next: Next) -> Response {
    let refusal = match app.admit(request.headers(), scope) {
        Ok(Service { caller: Caller::Anyone, .. }) if !is_from_this_machine(request.headers(), request.uri()) => {
            forbidden("the API answers only requests made to localhost, and none from other sites")
        }
        Ok(service) => {
            request.extensions_mut().insert(service);
            return next.run(request).await;
        }
        Err(refusal) => refusal,
    };
    crate::admission::discard(request.into_body().into_data_stream());
    refusal.into_response()
}

async fn info() -> Json<Value> {
    Json(
        json!({ "name": "untaken", "version": env!("CARGO_PKG_VERSION"), "schema": untaken_vocabulary::SCHEMA_VERSION }),
    )
}

async fn runs(
    Extension(service): Admitted,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Result<Json<Vec<Listed>>, Failure> {
    service.runs(&filter.map_err(Failure::invalid)?.0).await.map(Json)
}

async fn run(Extension(service): Admitted, Path(id): Path<String>) -> Result<Json<Run>, Failure> {
    service.run(id.parse::<RunPrefix>().map_err(Failure::invalid)?).await.map(Json)
}

async fn raw(Extension(service): Admitted, Path(id): Path<String>) -> Result<Json<Value>, Failure> {
    service.raw(id.parse::<RunPrefix>().map_err(Failure::invalid)?).await.map(Json)
}

async fn fixture(
    Extension(service): Admitted,
    Path(id): Path<String>,
    options: Result<Query<FixtureOptions>, QueryRejection>,
) -> Result<Json<Fixture>, Failure> {
    service
        .fixture(id.parse::<RunPrefix>().map_err(Failure::invalid)?, options.map_err(Failure::invalid)?.0)
        .await
        .map(Json)
}

async fn import(
    State(app): State<Arc<App>>,
    Extension(service): Admitted,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Imported>, Failure> {
    // A batch is gathered up to a size, and its last item may be as large as the limit by itself.
    let admitted = app.admission.read_body(body, untaken_ingest::file::BATCH_BYTES).await?;
    if headers.get(header::CONTENT_TYPE).is_none_or(|media_type| media_type != IMPORT_BATCH) {
        return Err(Failure::new(
            FailureKind::Unsupported,
            "this route is for `untaken import`; send OTLP to /v1/traces",
        ));
    }
    if headers.get(IMPORT_RULES).is_some_and(|asked| !asked.is_empty() && *asked != service.store.rules().fingerprint())
    {
        return Err(Failure::invalid(
            "the server runs under other [actions], [privacy] or [prices] settings than this configuration; restart it with these",
        ));
    }
    let imported = app.admission.write(&service, admitted, |service, body| {
        service.import(
            Batch::from_wire(body, service.limits()).ok_or_else(|| Failure::invalid("the batch does not decode"))?,
        )
    });
    imported.await.map(Json)
}

async fn sql(
    Extension(service): Admitted,
    headers: HeaderMap,
    statement: Result<Json<Statement>, JsonRejection>,
) -> Result<Response, Failure> {
    let rows = service.sql(&statement.map_err(Failure::invalid)?.sql).await?;
    match headers.get(header::ACCEPT).is_some_and(|accepted| accepted == ARROW_STREAM) {
        true => {
            Ok(([(header::CONTENT_TYPE, ARROW_STREAM)], arrow_stream(rows).map_err(Failure::invalid)?).into_response())
        }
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
        writer.write(&batch).map_err(Failure::invalid)?;
        if writer.get_ref().len() > MAX_MIB << 20 {
            return Err(Failure::invalid(format!(
                "the answer is over {MAX_MIB} MiB; add a LIMIT, or use `untaken sql`"
            )));
        }
    }
    writer.finish().map_err(Failure::invalid)?;
    Ok(writer.into_inner())
}
