//! The routes under `/api/v1`.

use std::sync::Arc;

use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;
use arrow::json::WriterBuilder;
use arrow::json::writer::JsonArray;
use axum::body::Body;
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query, Request, State};
use axum::handler::Handler;
use axum::http::{HeaderMap, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{self, MethodRouter};
use axum::{Extension, Json, Router};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use untaken_assembly::fixture::Fixture;
use untaken_model::{Run, RunPrefix};
use untaken_query::{Patience, Rows};
use untaken_reports::diff::{Diff, Writes};
use untaken_reports::overview::{Named, Overview, Window};
use untaken_reports::{Conversation, Filter, Listed};
use untaken_store::Scope;

use crate::access::{Caller, is_cross_site, is_local, not_local};
use crate::openapi::{Input, Shape, shape};
use crate::*;

/// What `untaken sql` asks for. An error after the first rows follows the stream's end, as JSON.
pub const ARROW_STREAM: &str = "application/vnd.apache.arrow.stream";

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Statement {
    pub sql: String,
}

#[derive(Serialize, JsonSchema)]
struct Comparison {
    #[serde(flatten)]
    steps: Diff,
    writes: Writes,
}

type Admitted = Extension<Service>;
type Id = Result<Path<RunPrefix>, PathRejection>;
type Asked<T> = Result<Query<T>, QueryRejection>;

/// No handler under `/api/v1` can be reached but through one of these, so each has a scope and is documented.
pub(crate) struct Route {
    pub(crate) path: &'static str,
    pub(crate) scope: Scope,
    pub(crate) about: &'static str,
    pub(crate) input: Input,
    pub(crate) answer: Shape,
    handler: MethodRouter<Arc<App>>,
}

fn get<Q: JsonSchema, A: JsonSchema, T: 'static>(
    path: &'static str,
    scope: Scope,
    handler: impl Handler<T, Arc<App>>,
    about: &'static str,
) -> Route {
    Route {
        path,
        scope,
        about,
        input: Input::Query(shape::<Q>),
        answer: shape::<A>,
        handler: routing::get(handler),
    }
}

fn operation<O: Operation>(about: &'static str) -> Route {
    let handler = async |Extension(service): Admitted, uri: axum::http::Uri, body| {
        // `?dry_run=true` must not be passed over.
        if uri.query().is_some_and(|it| !it.is_empty()) {
            return Err(Failure::invalid(
                "this route takes its parameters in the body, and none in the URL",
            ));
        }
        service.ask::<O>(parsed(body)?).await.map(Json)
    };
    let (input, answer) = (Input::Json(shape::<O>), shape::<O::Answer>);
    Route {
        path: O::ROUTE,
        scope: O::SCOPE,
        about,
        input,
        answer,
        handler: routing::post(handler),
    }
}

fn parsed<T: DeserializeOwned>(body: Result<Bytes, BytesRejection>) -> Result<T, Failure> {
    let body = body.map_err(Failure::invalid)?;
    serde_json::from_slice(if body.is_empty() { b"{}" } else { &body }).map_err(|error| {
        Failure::invalid(format!(
            "the body is not what /openapi.json describes: {error}"
        ))
    })
}

pub(crate) fn all() -> Vec<Route> {
    use Scope::*;
    vec![
        get::<Filter, Vec<Listed>, _>("runs", Read, runs, "List runs, newest first"),
        get::<(), Run, _>("runs/{id}", Read, run, "One run, with all of its rows"),
        get::<(), Map<String, Value>, _>(
            "runs/{id}/raw",
            Raw,
            raw,
            "A run's spans and log records, as they were sent",
        ),
        get::<FixtureOptions, Map<String, Value>, _>(
            "runs/{id}/fixture",
            Raw,
            fixture,
            "A run as a file for `replay` and `blame`",
        ),
        get::<(), Comparison, _>(
            "runs/{id}/diff/{other}",
            Read,
            diff,
            "Two runs, step by step and by their writes",
        ),
        get::<Filter, Vec<Conversation>, _>(
            "conversations",
            Read,
            conversations,
            "List conversations, latest first",
        ),
        get::<Window, Vec<Named>, _>("workflows", Read, workflows, "The totals of each workflow"),
        get::<Window, Overview, _>(
            "overview",
            Read,
            overview,
            "A workflow's trends, routes and limits",
        ),
        Route {
            path: "sql",
            scope: Read,
            about: "Run one statement that reads",
            input: Input::Json(shape::<Statement>),
            answer: shape::<Vec<Map<String, Value>>>,
            handler: routing::post(sql),
        },
        Route {
            path: "import",
            scope: Ingest,
            about: "Store a file of OTLP, a Jaeger or Tempo download, or chat transcripts",
            input: Input::File,
            answer: shape::<Imported>,
            handler: routing::post(import::import),
        },
        operation::<AddNote>("Leave a note or a score on a run or a step"),
        operation::<Proposal>("Find the stored decisions that another policy would flip"),
        operation::<GateRequest>("Hold stored runs to rules"),
        operation::<CohortRequest>("Compare two cohorts of runs"),
        operation::<Survey>("Say what the stored runs could not tell in an incident"),
        operation::<Maintain>("Settle, sample and expire all that is due"),
        operation::<PositionRequest>("What each tier holds, and for how long"),
        operation::<PinRequest>("Keep a run past its time"),
        operation::<Unpin>("Release a pin"),
        operation::<ListPins>("List the pins"),
        operation::<Erase>("Erase a run, a conversation or a person"),
        operation::<Restore>("Refill the hot tables from the cold tier"),
        operation::<Export>("The evidence for some runs, as a signed bundle"),
        operation::<Summarise>("The summarised spans of some runs, as OTLP"),
        operation::<Verify>("Check the ledger, the files and the catalog against each other"),
        operation::<MakeToken>("Make a token"),
        operation::<ListTokens>("List the tokens"),
        operation::<RevokeToken>("Revoke a token"),
        operation::<RotateKey>("Rotate the key. Only a command that is given the data folder may"),
        operation::<Backup>("Copy the store. Only a command that is given the data folder may"),
        operation::<Repair>(
            "Save what damaged files still hold. Only a command that is given the data folder may",
        ),
    ]
}

/// Each route that needs a scope, so that a test can leave none out.
pub fn guarded_routes() -> Vec<(&'static str, Scope)> {
    all().into_iter().map(|it| (it.path, it.scope)).collect()
}

pub(crate) fn guarded(
    app: &Arc<App>,
    scope: Scope,
    handler: MethodRouter<Arc<App>>,
) -> MethodRouter<Arc<App>> {
    handler.route_layer(middleware::from_fn_with_state((app.clone(), scope), admit))
}

pub(crate) fn routes(app: &Arc<App>) -> Router<Arc<App>> {
    let add = |router: Router<_>, it: Route| {
        router.route(&format!("/{}", it.path), guarded(app, it.scope, it.handler))
    };
    // An SDK asks for `/info` before it sends raw values, by whatever name it reaches the OTLP routes.
    let router = all()
        .into_iter()
        .fold(Router::new().route("/info", routing::get(info)), add);
    router
        .method_not_allowed_fallback(async || {
            Failure::new(
                FailureKind::WrongMethod,
                "the route takes another method; /openapi.json has it",
            )
        })
        .fallback(async || {
            Failure::new(
                FailureKind::NotFound,
                "the API has no such route; /openapi.json lists them",
            )
        })
}

async fn admit(
    State((app, scope)): State<(Arc<App>, Scope)>,
    mut request: Request,
    next: Next,
) -> Response {
    let (headers, uri) = (request.headers(), request.uri());
    let refusal = match app.admit(headers, scope) {
        Ok(Service {
            caller: Caller::Anyone,
            ..
        }) if !is_local(headers, uri) || is_cross_site(headers, uri) => not_local(),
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
    filter: Asked<Filter>,
) -> Result<Json<Vec<Listed>>, Failure> {
    service.runs(&filter?.0).await.map(Json)
}

async fn conversations(
    Extension(service): Admitted,
    filter: Asked<Filter>,
) -> Result<Json<Vec<Conversation>>, Failure> {
    let Query(filter) = filter?;
    service.check_searchable(&filter).await?;
    Ok(Json(service.nameless().conversations(&filter).await?))
}

async fn workflows(
    Extension(service): Admitted,
    window: Asked<Window>,
) -> Result<Json<Vec<Named>>, Failure> {
    Ok(Json(service.nameless().workflows(&window?.0).await?))
}

async fn overview(
    Extension(service): Admitted,
    window: Asked<Window>,
) -> Result<Json<Overview>, Failure> {
    Ok(Json(service.nameless().overview(&window?.0).await?))
}

async fn run(Extension(service): Admitted, id: Id) -> Result<Json<Run>, Failure> {
    service.run(id?.0).await.map(Json)
}

async fn raw(Extension(service): Admitted, id: Id) -> Result<Json<Value>, Failure> {
    service.raw(id?.0).await.map(Json)
}

async fn fixture(
    Extension(service): Admitted,
    id: Id,
    options: Asked<FixtureOptions>,
) -> Result<Json<Fixture>, Failure> {
    service.fixture(id?.0, options?.0).await.map(Json)
}

async fn diff(
    Extension(service): Admitted,
    ids: Result<Path<(RunPrefix, RunPrefix)>, PathRejection>,
) -> Result<Json<Comparison>, Failure> {
    let Path((a, b)) = ids?;
    let [a, b] = service.pair([a, b]).await?;
    service
        .blocking(move |_| {
            Ok(Json(Comparison {
                steps: Diff::new([&a, &b]),
                writes: Writes::new([&a, &b]),
            }))
        })
        .await
}

async fn sql(
    Extension(service): Admitted,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Failure> {
    let Statement { sql } = parsed(body)?;
    Ok(
        match headers
            .get(header::ACCEPT)
            .is_some_and(|accepted| accepted == ARROW_STREAM)
        {
            true => {
                let rows = service.sql(&sql, Patience::ForEachBatch).await?;
                (
                    [(header::CONTENT_TYPE, ARROW_STREAM)],
                    arrow_stream(rows).map_err(Failure::invalid)?,
                )
                    .into_response()
            }
            false => {
                let rows = service.sql(&sql, Patience::InAll).await?;
                (
                    [(header::CONTENT_TYPE, "application/json")],
                    json_array(rows).await?,
                )
                    .into_response()
            }
        },
    )
}

fn arrow_stream(rows: Rows) -> Result<Body, ArrowError> {
    let writer = StreamWriter::try_new(Vec::new(), &rows.schema())?;
    Ok(Body::from_stream(futures::stream::try_unfold(
        Some((rows, writer)),
        async |state| {
            let Some((mut rows, mut writer)) = state else {
                return Ok::<_, ArrowError>(None);
            };
            let failure = match rows.next().await {
                Some(Ok(batch)) => {
                    writer.write(&batch)?;
                    return Ok(Some((
                        std::mem::take(writer.get_mut()),
                        Some((rows, writer)),
                    )));
                }
                end => end
                    .and_then(Result::err)
                    .map(|error| Failure::from(untaken_query::Error::from(error))),
            };
            let mut last = writer.into_inner()?;
            last.extend(
                failure
                    .map(|failure| json!(failure).to_string())
                    .unwrap_or_default()
                    .bytes(),
            );
            Ok(Some((last, None)))
        },
    )))
}

/// Held whole, so that an error can still be the answer. The command streams what is larger.
async fn json_array(mut rows: Rows) -> Result<Vec<u8>, Failure> {
    const MAX_MIB: usize = 64;
    let mut writer = WriterBuilder::new()
        .with_explicit_nulls(true)
        .build::<_, JsonArray>(Vec::new());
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
